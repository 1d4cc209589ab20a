"""Runs a run's exported query on local Spark, and compares it with `semma score`. Needs pyspark and Java.

python benchmarks/export_spark.py RUN
"""

import sys
import tempfile
import time

from pyspark.sql import SparkSession

import semma
from semma.export.dialects import get_dialect
from semma.io.read import read_source
from semma.runs.directory import find_run
from semma.study.loading import study_for_scoring

run = find_run(sys.argv[1])
query, listed = semma.export_run(run, "spark"), semma.score(run)
with tempfile.TemporaryDirectory() as folder:
    settings = {
        "spark.sql.session.timeZone": "America/New_York",
        "spark.sql.shuffle.partitions": 2,
        "spark.sql.warehouse.dir": folder,
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "3g",
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
    } | dict(get_dialect("spark").session_settings)
    spark = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    spark.sparkContext.setLogLevel("OFF")
    for name, source in study_for_scoring(run).sources.items():
        read_source(source).frame.to_parquet(f"{folder}/{name}.parquet")
        spark.read.parquet(f"{folder}/{name}.parquet").createTempView(f"semma_{name}")
    start = time.time()
    scored = spark.sql(query).toArrow().to_pandas()
    spark.stop()
both = listed.merge(scored, "outer", list(scored.columns.drop("prediction")))
largest = (both["prediction_x"] - both["prediction_y"]).abs().max(skipna=False)
print(
    f"{len(scored):,} of {len(listed):,} rows, largest difference {largest:.1e}, {time.time() - start:.0f} s"
)
