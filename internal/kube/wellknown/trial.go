package wellknown

// MaxLostJobs is the number of times that a disrupted Trial runs again. Its Experiment does not model one that reached it.
const MaxLostJobs = 10

// AnnotationBaseline marks the Trial of an Experiment's start point. Early stopping compares other trials with it, and it with none.
const AnnotationBaseline = "regatta.run/baseline"
