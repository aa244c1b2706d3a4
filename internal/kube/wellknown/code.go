package wellknown

// The names by which a pod gets the code of an archive.
const (
	// UnpackCodeCommand is the subcommand that unpacks an archive. The directory of its parts and the destination follow it.
	UnpackCodeCommand = "unpack-code"
	// CodeDirectory is the working directory of a container that runs such code.
	CodeDirectory = "/regatta-code"
	// CodeSecretPrefix starts the name of each Secret that a client has created for an archive.
	CodeSecretPrefix = "regatta-code-"
	// AnnotationRunsArchive marks the pod template of a search that regatta tune started with --code. It keeps the same command
	// without that flag, which runs the image's code, from continuing the search.
	AnnotationRunsArchive = "regatta.run/runs-archive"
)

// LabelCommand has the same value on each job that regatta run has created for one command and one version of its code.
const LabelCommand = "regatta.run/command"
