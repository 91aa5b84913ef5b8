// The names of the files in a run's folder.
#pragma once

#define RUN_CONFIG "config.yaml"
#define RUN_LAST "last.safetensors"
#define RUN_BEST "best.safetensors"
#define RUN_METRICS "metrics.csv"
#define RUN_PAGE "report.html"
