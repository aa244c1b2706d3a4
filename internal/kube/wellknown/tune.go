package wellknown

// AnnotationTuneArguments holds, as a JSON array, the arguments after regatta of the command that last submitted an Experiment
// from flags. Advice is built from it, and nothing else depends on it.
const AnnotationTuneArguments = "regatta.run/tune-arguments"
