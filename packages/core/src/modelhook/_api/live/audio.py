"""Brings audio to the form that live models take: mono 16-bit little-endian PCM."""

import io
import re
import wave
from array import array

from ..._base.errors import InputError, UnsupportedError
from ..._content.events import Adjustment
from ..._content.parts import Media

_PCM = re.compile(r"audio/pcm(?:; ?rate=(?P<rate>[1-9]\d{3,5}))?(?:; ?channels=1)?", re.IGNORECASE)
_WAV = {"audio/wav", "audio/x-wav", "audio/wave", "audio/vnd.wave"}
_FLOAT = 3
_SIGNED = bytes((value + 128) % 256 for value in range(256))
_CONVERT = "Convert it to 16-bit PCM, for instance with: ffmpeg -i INPUT -ac 1 -ar 16000 output.wav"
_CONVERTED = Adjustment("audio_format", "Converted a WAV file to one channel of 16 bits.")


def is_audio(media: Media) -> bool:
    return media.mime_type.lower().startswith("audio/")


def is_wav(media: Media) -> bool:
    return media.mime_type.lower() in _WAV


def as_pcm(media: Media, notes: list[Adjustment]) -> Media:
    if media.data is None:
        raise UnsupportedError("A live session does not take audio by URL. Download it and pass the bytes.")
    if is_wav(media):
        return _from_wav(media.data, media.name or "The WAV file", notes)
    if not (form := _PCM.fullmatch(media.mime_type)):
        raise UnsupportedError(
            f'A live session takes WAV files and mono "audio/pcm;rate=N", not {media.mime_type}. {_CONVERT}'
        )
    if media.data.startswith(b"RIFF") and media.data[8:12] == b"WAVE":
        raise InputError("This is a WAV file, not raw PCM. Pass it to send() as a Path or as bytes.")
    if len(media.data) % 2:
        raise InputError("PCM audio has two bytes a sample, but this piece has an odd number of bytes.")
    return _pcm(media.data, form["rate"] or 16000)


def _pcm(data: bytes, rate: int | str) -> Media:
    return Media(f"audio/pcm;rate={rate}", data)


def _from_wav(file: bytes, name: str, notes: list[Adjustment]) -> Media:
    try:
        with wave.open(io.BytesIO(file)) as wav:
            if getattr(wav, "getformat", int)() == _FLOAT:  # before Python 3.15, `open` refuses it
                raise wave.Error(f"unknown format: {_FLOAT}")
            channels, width, rate = wav.getnchannels(), wav.getsampwidth(), wav.getframerate()
            data = wav.readframes(wav.getnframes())
    except (wave.Error, EOFError, RuntimeError) as error:
        why = str(error) or "it is cut short"
        raise InputError(f"{name} cannot be read as plain PCM ({why}). {_CONVERT}") from None
    data = data[: len(data) - len(data) % (channels * width)]
    if not data or not rate:
        raise InputError(f"{name} holds no sound.")
    if (channels, width) != (1, 2):
        notes.append(_CONVERTED)
        samples = _top_16_bits(data, width)
        if channels > 1:
            frames = zip(*[iter(samples)] * channels, strict=True)
            samples = array("h", (sum(frame) // channels for frame in frames))
        data = samples.tobytes()
    return _pcm(data, rate)


def _top_16_bits(data: bytes, width: int) -> "array[int]":
    samples = bytearray(len(data) // width * 2)
    if width == 1:
        samples[1::2] = data.translate(_SIGNED)
    else:
        samples[0::2], samples[1::2] = data[width - 2 :: width], data[width - 1 :: width]
    return array("h", samples)
