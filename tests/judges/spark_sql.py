"""Run SQL on Spark, with two executors in processes of their own.

The argument is a file with a JSON list of statements. The rows of statement N go to `N.json`, one
object a line, with `wall_time` in microseconds. Spark logs its events to the folder `events`.
Prints the command line of each process that it started, by process id.
"""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pyspark.sql import SparkSession, functions


def descendants(pid: int) -> Iterator[tuple[int, str]]:
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        # A thread or a helper may end meanwhile.
        with suppress(OSError):
            for child in map(int, children.read_text().split()):
                yield (
                    child,
                    Path(f"/proc/{child}/cmdline").read_text().replace("\0", " "),
                )
                yield from descendants(child)


def main(statements: list[str]) -> None:
    Path("events").mkdir()
    spark = (
        SparkSession.builder.master("local-cluster[2,1,768]")
        .config("spark.executor.memory", "768m")
        .config("spark.scheduler.minRegisteredResourcesRatio", "1")
        .config("spark.cores.max", "2")
        .config("spark.ui.enabled", "false")
        .config("spark.eventLog.enabled", "true")
        .config("spark.eventLog.compress", "false")
        .config("spark.eventLog.rolling.enabled", "false")
        .config("spark.eventLog.dir", os.path.abspath("events"))
        .config("spark.sql.shuffle.partitions", "4")
        .getOrCreate()
    )
    for number, statement in enumerate(statements):
        result = spark.sql(statement)
        if "wall_time" in result.columns:
            result = result.withColumn("wall_time", functions.unix_micros("wall_time"))
        lines = (json.dumps(row.asDict()) + "\n" for row in result.collect())
        Path(f"{number}.json").write_text("".join(lines))
    print(json.dumps(dict(descendants(os.getpid()))))
    spark.stop()


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()))
