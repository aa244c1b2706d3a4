package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/regatta-ml/regatta/internal/codearchive"
	"github.com/regatta-ml/regatta/internal/text/sanitize"
	"github.com/regatta-ml/regatta/internal/workload"
)

const maxListedOmissions = 5

// attachCode packs directory and gives the archive to the workloads among inputs. It needs no cluster.
func (a *app) attachCode(ctx context.Context, inputs []*workload.Input, directory string, isDryRun bool) error {
	if !slices.ContainsFunc(inputs, (*workload.Input).IsWorkload) {
		return workload.UsageErrorf("--code applies to an Experiment or a training job, and the files have none")
	}
	archive, err := codearchive.Pack(ctx, directory, a.state, a.kubeconfig)
	if err != nil {
		return workload.UsageErrorf("--code %s: %w", sanitize.QuoteIfNeeded(directory), err)
	}
	var errs []error
	for _, in := range inputs {
		if in.IsWorkload() {
			errs = append(errs, in.SetArchive(ctx, archive))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	if omitted := archive.Omitted; len(omitted) > 0 {
		names := quoteNames(omitted[:min(len(omitted), maxListedOmissions)])
		if len(omitted) > maxListedOmissions {
			names = append(names, fmt.Sprint(len(omitted)-maxListedOmissions, " more"))
		}
		a.console.Printf("note: --code leaves out untracked credentials and virtual environments: %s. "+
			"Pass credentials with --secret, and install packages in the image.", strings.Join(names, ", "))
	}
	summary := fmt.Sprintf("%s of %s (%s compressed)", english.Plural(len(archive.Files), "file", ""),
		sanitize.QuoteIfNeeded(archive.Root), humanize.IBytes(uint64(len(archive.Data))))
	if isDryRun {
		a.console.Printf("The manifest names Secrets that only a run with --code creates. They would hold %s:\n  %s",
			summary, strings.Join(quoteNames(archive.Files), "\n  "))
	} else {
		a.console.Printf("The code is %s.", summary)
	}
	return nil
}

func quoteNames(names []string) (quoted []string) {
	for _, name := range names {
		quoted = append(quoted, sanitize.QuoteIfNeeded(name))
	}
	return quoted
}
