package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/regatta-ml/regatta/internal/cli/tunespec"
	"github.com/regatta-ml/regatta/internal/render/configfile"
)

// tuneFiles holds the files from which regatta tune takes a part of its search.
type tuneFiles struct {
	sweepPath, configPath string
	addKeys               []string
	// notes are what the user should know about how the files are used.
	notes []string
}

func (f *tuneFiles) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.configPath, "config", "",
		"give each trial, as {config}, a copy of this YAML, JSON or TOML `file` with its values at keys such as optimizer.lr")
	cmd.Flags().StringSliceVar(&f.addKeys, "add-key", nil, "write the parameter of this `name` although the file of --config lacks its key")
	_ = cmd.MarkFlagFilename("config", "yaml", "yml", "json", "toml") // The flag exists.
}

// parseSweepArguments returns the command in args. If they start with a sweep file, it parses the flags that follow that.
func (f *tuneFiles) parseSweepArguments(cmd *cobra.Command, args []string) (command []string, err error) {
	if len(args) == 0 || !configfile.HasKnownFormat(args[0]) {
		return args, nil
	}
	f.sweepPath = args[0]
	if err := cmd.Flags().Parse(args[1:]); err != nil {
		return nil, err
	}
	if cmd.Flags().Changed("help") {
		return nil, pflag.ErrHelp
	}
	command = cmd.Flags().Args()
	followsDash := len(command) < len(args)-1 && args[len(args)-len(command)-1] == "--"
	if len(command) > 0 && !followsDash {
		return nil, fmt.Errorf("%q is neither a flag nor after --; give one sweep file, and any command of your own after --", command[0])
	}
	return command, nil
}

// load completes the options from the sweep file and then from the configuration file.
func (f *tuneFiles) load(cmd *cobra.Command, o *tunespec.Options) error {
	if len(f.addKeys) > 0 && f.configPath == "" {
		return errors.New("--add-key needs --config FILE")
	}
	if cmd.Flags().Changed("config") && f.configPath == "" {
		return errors.New("--config is empty; give a YAML, JSON or TOML file")
	}
	var sweepNotes, configNotes []string
	var err error
	if f.sweepPath != "" {
		sweepNotes, err = o.LoadSweep(f.sweepPath, cmd.Flags().Changed)
	}
	if f.configPath != "" && len(o.Command) > 0 && err == nil {
		configNotes, err = o.LoadConfig(f.configPath, f.addKeys)
	}
	f.notes = slices.Concat(sweepNotes, configNotes)
	return err
}
