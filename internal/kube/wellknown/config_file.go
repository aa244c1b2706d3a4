package wellknown

const (
	// ConfigDirectory is where a trial's primary containers have its configuration file.
	ConfigDirectory = "/regatta-config"
	// AnnotationConfigPrefix and an index form the key of a pod's annotation that holds one file of ConfigDirectory.
	// The index 0 is the configuration file itself.
	AnnotationConfigPrefix = "regatta.run/config-"
)
