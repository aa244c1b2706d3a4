# Appends a reading for the log that capture.sh is recording to expected.json, without printing anything.
add_series <- function(package, metric, values, tolerance, note) {
  readings <- if (file.exists("expected.json")) jsonlite::read_json("expected.json")$readings else list()
  reading <- list(
    file = Sys.getenv("CORPUS_LOG"), metric = metric, values = as.list(unname(values)), tolerance = tolerance, note = note
  )
  document <- list(
    tool = paste("R", package), version = packageDescription(package)$Version, source = "run", readings = c(readings, list(reading))
  )
  jsonlite::write_json(document, "expected.json", auto_unbox = TRUE, digits = 10, pretty = TRUE)
}
