package cli

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/regatta-ml/regatta/internal/text/sanitize"
	"github.com/regatta-ml/regatta/internal/workload"
)

// format is the value of -o. Empty means human-readable text.
type format string

// formatFlag is -o, with the formats that its command has.
type formatFlag struct {
	*format
	choices []string
}

func (f formatFlag) String() string { return string(*f.format) }
func (f formatFlag) Type() string   { return strings.Join(f.choices, "|") }

func (f formatFlag) Set(value string) error {
	if n := len(f.choices); !slices.Contains(f.choices, value) {
		return fmt.Errorf("use %s or %s", strings.Join(f.choices[:n-1], ", "), f.choices[n-1])
	}
	*f.format = format(value)
	return nil
}

// addFlags adds -o to cmd, with extraFormats and then json and yaml.
func (f *format) addFlags(cmd *cobra.Command, subject string, extraFormats ...string) {
	flag := formatFlag{f, append(extraFormats, "json", "yaml")}
	cmd.Flags().VarP(flag, "output", "o", "print "+subject+" in this format")
	completeFlag(cmd, "output", flag.choices...)
}

// completeFlag registers words as the shell completions of a flag. That fails only if the flag is undefined.
func completeFlag(cmd *cobra.Command, flag string, words ...string) {
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
}

func encode(out io.Writer, f format, value any) error {
	if f == "yaml" {
		data, err := yaml.Marshal(value)
		if err == nil {
			_, err = out.Write(data)
		}
		return err
	}
	encoder := json.NewEncoder(sanitize.NewJSONWriter(out))
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// printObjects prints objects as a List or, unless asList is set, a single one as itself.
func (a *app) printObjects(f format, objects []client.Object, asList bool) error {
	for _, object := range objects {
		object.GetObjectKind().SetGroupVersionKind(workload.GetKind(object).GroupVersionKind)
		object.SetManagedFields(nil)
	}
	if len(objects) == 1 && !asList {
		return encode(a.Out, f, objects[0])
	}
	return encode(a.Out, f, struct {
		APIVersion string          `json:"apiVersion"`
		Kind       string          `json:"kind"`
		Items      []client.Object `json:"items"`
	}{"v1", "List", append([]client.Object{}, objects...)})
}

// printText prints text with its control characters replaced.
func (a *app) printText(text string) error {
	_, err := io.WriteString(a.Out, sanitize.ReplaceControlCharacters(text))
	return err
}

func (a *app) printTable(rows [][]string) error {
	out := bufio.NewWriter(a.Out) // A tabwriter makes a write for each cell.
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, sanitize.ReplaceControlCharacters(strings.Join(row, "\t")))
	}
	_ = table.Flush() // A bufio.Writer keeps its first error.
	return out.Flush()
}

// pipeWriter interrupts the command when the reader of its output has exited, as head does.
type pipeWriter struct {
	file      *os.File
	interrupt func(cause error)
}

func (w pipeWriter) Write(data []byte) (int, error) {
	n, err := w.file.Write(data)
	if errors.Is(err, syscall.EPIPE) {
		w.interrupt(syscall.EPIPE)
	}
	return n, err
}

// watchPipe returns a writer that calls interrupt if out is a pipe or a socket and its reader exits.
func watchPipe(out io.Writer, interrupt func(cause error)) io.Writer {
	file, isFile := out.(*os.File)
	if !isFile {
		return out
	}
	if info, err := file.Stat(); err != nil || info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) == 0 {
		return out
	}
	return pipeWriter{file, interrupt}
}
