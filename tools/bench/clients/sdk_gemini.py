"""google-genai, with ready-made declarations, which cost less than its automatic function calling."""

from google import genai
from google.genai import types
from jobs import BLOCKING, GEMINI, URL, awaitable, declaration

client = genai.Client(http_options={"base_url": URL})
models = client.models if BLOCKING else client.aio.models
generate = awaitable(models.generate_content)


def message(from_user, text):
    return types.Content(role="user" if from_user else "model", parts=[types.Part(text=text)])


async def ask(prompt, earlier):
    return (await generate(model=GEMINI, contents=[*earlier, message(True, prompt)])).text


def with_tools(functions):
    by_name = {function.__name__: awaitable(function) for function in functions}
    declared = [
        types.FunctionDeclaration(parameters_json_schema=each.pop("parameters"), **each)
        for each in map(declaration, functions)
    ]
    config = types.GenerateContentConfig(tools=[types.Tool(function_declarations=declared)])

    async def ask(prompt):
        contents = [message(True, prompt)]
        while True:
            reply = await generate(model=GEMINI, contents=contents, config=config)
            if not reply.function_calls:
                return reply.text
            contents.append(reply.candidates[0].content)
            for call in reply.function_calls:
                result = {"result": await by_name[call.name](**call.args)}
                part = types.Part.from_function_response(name=call.name, response=result)
                contents.append(types.Content(role="user", parts=[part]))

    return ask


def with_output(cls):
    schema = cls.model_json_schema()
    config = types.GenerateContentConfig(response_mime_type="application/json", response_json_schema=schema)

    async def ask(prompt):
        reply = await generate(model=GEMINI, contents=prompt, config=config)
        return cls.model_validate_json(reply.text)

    return ask


async def stream(prompt):
    return [chunk.text async for chunk in await models.generate_content_stream(model=GEMINI, contents=prompt)]
