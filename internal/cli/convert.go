package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	ehpc "github.com/regatta-ml/regatta/api/ehpc/v1alpha1"
	"github.com/regatta-ml/regatta/internal/hpc/batch"
	"github.com/regatta-ml/regatta/internal/manifest"
	"github.com/regatta-ml/regatta/internal/submit"
	"github.com/regatta-ml/regatta/internal/workload"
)

func (a *app) newConvertCommand() *cobra.Command {
	var to string
	cmd := &cobra.Command{
		Use:   "convert FILE",
		Short: "Turn a Slurm or PBS script into a JobTemplate, or a JobTemplate into a script",
		Example: `  regatta convert sweep.sh > sweep.yaml
  regatta convert sweep.yaml | sbatch
  regatta convert --to sbatch old.pbs`,
		Args: requireArgs("one script or manifest, or - for standard input", 1, 1),
		RunE: func(_ *cobra.Command, paths []string) error {
			file, text, err := manifest.ReadText(paths[0], a.In)
			if err == nil {
				err = a.convert(file, text, to)
			}
			if err != nil {
				return workload.UsageError{Err: err}
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&to, "to", "",
		"write this `form`: template, sbatch or pbs; without it, a script gives a template and a template sbatch")
	return cmd
}

func (a *app) convert(file string, text []byte, to string) error {
	const template = "template"
	job, err := a.readJob(file, text)
	if err != nil {
		return err
	} else if batch.IsScript(text) {
		to = cmp.Or(to, template)
	}
	if to == template {
		t := &ehpc.JobTemplate{Spec: ehpc.JobTemplateSpec{Resource: job.Template()}}
		t.SetGroupVersionKind(ehpc.JobTemplateKind)
		t.Name, t.Namespace = submit.GetScriptName(file), a.namespace
		return encode(a.Out, "yaml", workload.ToManifest(t).Object)
	}
	i := slices.IndexFunc(batch.Dialects, func(d *batch.Dialect) bool { return d.Name == cmp.Or(to, "sbatch") })
	if i < 0 {
		return fmt.Errorf("--to %s is unknown; use template, sbatch or pbs", to)
	}
	script, err := batch.Dialects[i].Write(job)
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	_, err = fmt.Fprint(a.Out, script)
	return err
}

func (a *app) readJob(file string, text []byte) (batch.Job, error) {
	if batch.IsScript(text) {
		script, err := a.newLoader().ReadScript(file, text)
		return cmp.Or(script, &batch.Script{}).Job, err
	}
	docs, err := manifest.Parse(a.scheme, file, text)
	docs = slices.DeleteFunc(docs, func(doc *manifest.Document) bool { return doc.Object.GroupVersionKind() != ehpc.JobTemplateKind })
	if len(docs) != 1 {
		countErr := fmt.Errorf("%s: it has %d JobTemplates; give a manifest with one, or a script with #! on its first line", file, len(docs))
		return batch.Job{}, cmp.Or(err, countErr)
	}
	template, decodeErr := workload.DecodeObject(a.scheme, docs[0].Object)
	job, problems := batch.Parse(template.(*ehpc.JobTemplate).Spec.Resource)
	return job, errors.Join(err, decodeErr, docs[0].Error(workload.PrefixFields("spec.resource.", problems)))
}
