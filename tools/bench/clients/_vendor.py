from importlib.util import find_spec

from jobs import BLOCKING, TIMEOUT


def client_of(sdk, name):
    """OpenAI's or Anthropic's client, on aiohttp where that extra is installed."""
    if BLOCKING:
        return getattr(sdk, name)()
    http_client = sdk.DefaultAioHttpClient() if find_spec("aiohttp") else None
    return getattr(sdk, f"Async{name}")(http_client=http_client, timeout=TIMEOUT)
