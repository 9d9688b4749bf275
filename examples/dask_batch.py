"""Spreads a batch over a Dask cluster: Dask shares out the partitions, and each runs as a batch.

python examples/dask_batch.py ollama/qwen3 "The soup was cold." "Lovely staff."
"""

import sys
from collections.abc import Iterable
from typing import Literal

import dask.bag
from distributed import Client
from pydantic import BaseModel

import modelhook


class Verdict(BaseModel):
    sentiment: Literal["positive", "negative", "mixed"]


Result = modelhook.BatchResult[Verdict, str]


def judge(reviews: Iterable[str], model: modelhook.Model) -> list[Result]:
    """Runs on a worker. The model arrives by pickle, and replies and errors go back the same way."""
    return list(modelhook.batch(model, reviews, system="Judge this review.", output=Verdict, concurrency=4))


def judge_all(client: Client, model: modelhook.Model, reviews: list[str]) -> list[Result]:
    partitions = dask.bag.from_sequence(reviews, npartitions=8)
    return list(partitions.map_partitions(judge, model).compute(scheduler=client))


def local_cluster() -> Client:
    """Two worker processes. For a real cluster, use `Client("tcp://scheduler:8786")`."""
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    return Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", scheduler_kwargs=scheduler)


if __name__ == "__main__":
    provider, _, name = sys.argv[1].partition("/")
    with local_cluster() as client:
        for result in judge_all(client, modelhook.lookup_model(provider, name), sys.argv[2:]):
            print(result.input, "->", result.error or result.unwrap().output.sentiment)
