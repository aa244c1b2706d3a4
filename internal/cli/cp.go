package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/outputdir"
	"github.com/regatta-ml/regatta/internal/workload"
)

const copyProgressInterval = 200 * time.Millisecond

func (a *app) newCopyCommand() *cobra.Command {
	kinds := []workload.Kind{workload.GetKind(&v1beta1.Experiment{}), workload.GetKind(&v1beta1.Trial{})}
	return &cobra.Command{
		Use:   "cp NAME[:PATH] [DESTINATION]",
		Short: "Copy a trial's output directory, or a file in it, to this machine",
		Long: `Cp copies the output directory of a trial, or of an Experiment's best trial. With PATH, it copies that file or
directory in it. The copy goes into DESTINATION if that is a directory, and otherwise gets that name. The default
is the working directory. Nothing is overwritten.`,
		Example: `  regatta cp tune
  regatta cp tune:model.pt best.pt
  regatta cp --context prod tune-bcd00007:checkpoints models/`,
		Args:              requireArgs("the name of a trial or an Experiment, and at most one destination", 1, 2),
		ValidArgsFunction: a.completeNames(1, kinds),
		RunE: func(cmd *cobra.Command, args []string) error {
			reference, relativePath, _ := strings.Cut(args[0], ":")
			relativePath = path.Clean(relativePath)
			if !filepath.IsLocal(relativePath) {
				return workload.UsageErrorf("%q is not within the output directory; give a relative path, such as %s:model.pt", relativePath, reference)
			}
			destination := "."
			if len(args) > 1 {
				destination = args[1]
			}
			return a.withCluster(cmd.Context(), false, func(ctx context.Context, c *cluster) error {
				source, err := a.findCopySource(ctx, c, parseReferences([]string{reference})[0], kinds)
				if err != nil {
					return err
				}
				return a.copyOutput(ctx, source, relativePath, destination)
			})
		},
	}
}

// copySource is a directory that regatta cp can read.
type copySource struct {
	name string
	// writeArchive does what outputdir.WriteArchive does.
	writeArchive func(ctx context.Context, out io.Writer, relativePath string) error
}

func newLocalCopySource(name, directory string) copySource {
	return copySource{name, func(_ context.Context, out io.Writer, relativePath string) error {
		return outputdir.WriteArchive(out, directory, relativePath)
	}}
}

func (a *app) findCopySource(ctx context.Context, c *cluster, reference string, kinds []workload.Kind) (copySource, error) {
	object, err := c.FindObject(ctx, reference, kinds)
	if err != nil {
		orphan, isOrphan := c.findOrphanOutput(ctx, c.Namespace, reference)
		if !isOrphan {
			return copySource{}, err
		}
		if orphan.kind == v1beta1.ExperimentKind {
			a.console.Printf("note: %s no longer exists and its best trial is not known, so the directory has those of all its trials",
				orphan.getTitle())
		}
		return newLocalCopySource(orphan.name, c.getOrphanPath(orphan)), nil
	}
	a.printResultWarning(ctx, c, object)
	found, err := c.findOutput(ctx, object)
	if err != nil {
		return copySource{}, err
	}
	if !found.Trial.Finished() {
		a.console.Printf("warning: %s has not finished, so a file that it is writing may be incomplete", found.Trial.Name)
	}
	if c.IsLocal {
		return newLocalCopySource(found.Trial.Name, c.getLocalOutputPath(found)), nil
	}
	config, err := a.loadKubeconfig().ClientConfig()
	return copySource{found.Trial.Name, func(ctx context.Context, out io.Writer, relativePath string) error {
		return c.submitter.StreamOutput(ctx, config, found, relativePath, out)
	}}, err
}

// resolveCopyTarget returns the path that a copy of something called name gets, and creates its parent directories.
func resolveCopyTarget(destination, name string) (string, error) {
	target := destination
	if info, err := os.Stat(destination); err == nil && info.IsDir() || strings.HasSuffix(destination, "/") {
		target = filepath.Join(destination, name)
	}
	if err := outputdir.CheckTarget(target); err != nil {
		return "", workload.UsageError{Err: err}
	}
	return target, os.MkdirAll(filepath.Dir(target), 0o777)
}

func (a *app) copyOutput(ctx context.Context, source copySource, relativePath, destination string) error {
	target, err := resolveCopyTarget(destination, path.Base(path.Join(source.name, relativePath)))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { reader.CloseWithError(ctx.Err()) })
	var writing sync.WaitGroup
	writing.Go(func() { writer.CloseWithError(source.writeArchive(ctx, writer, relativePath)) })
	progress := &progressReader{Reader: reader, show: func(byteCount uint64) {
		a.console.SetLiveText(source.name, "copying from "+source.name+": "+humanize.Bytes(byteCount))
	}}
	a.console.SetLiveText(source.name, "copying from "+source.name)
	byteCount, err := outputdir.Extract(progress, target)
	cancel()
	writing.Wait() // The pod on a cluster has then been deleted.
	a.console.SetLiveText(source.name, "")
	if err != nil {
		return fmt.Errorf("copying from %s: %w", source.name, err)
	}
	a.console.Printf("copied %s from %s", humanize.Bytes(uint64(byteCount)), source.name)
	return a.printText(target + "\n")
}

// progressReader calls show periodically with the number of bytes that have been read.
type progressReader struct {
	io.Reader
	show      func(byteCount uint64)
	byteCount uint64
	shownAt   time.Time
}

func (r *progressReader) Read(buffer []byte) (int, error) {
	count, err := r.Reader.Read(buffer)
	r.byteCount += uint64(count)
	if time.Since(r.shownAt) >= copyProgressInterval {
		r.shownAt = time.Now()
		r.show(r.byteCount)
	}
	return count, err
}
