package v1beta1

// ConfigFile is a configuration file in which a parameter's name, such as optimizer.lr, is the path of the key that gets its value.
type ConfigFile struct {
	// Name is the file's name, whose extension gives the format: .yaml, .yml, .json or .toml.
	Name string `json:"name"`
	// Content is the text of the file. With that of its includes, it can have 128 KiB.
	Content string `json:"content"`
	// AddKeys names the parameters to write although the file lacks their keys.
	AddKeys []string `json:"addKeys,omitempty"`
	// Includes holds the files that this one names by relative paths. Each trial gets them unchanged, at those paths.
	Includes []ConfigInclude `json:"includes,omitempty"`
	// WandB runs the program as a W&B agent would: wandb.config holds the values of a JSON file, what wandb.log receives is printed
	// as metrics, and WANDB_MODE defaults to offline. The primary container needs a command, and its image needs sh.
	WandB bool `json:"wandb,omitempty"`
}

// ConfigInclude is a file that a ConfigFile includes.
type ConfigInclude struct {
	// Path is relative to the directory of the ConfigFile, and may start with ../.
	Path string `json:"path"`
	// Content is the text of the file.
	Content string `json:"content"`
}
