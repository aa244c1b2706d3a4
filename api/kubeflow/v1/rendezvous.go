package v1

import (
	"regexp"
	"slices"
	"strings"

	"github.com/regatta-ml/regatta/api/problem"
)

var (
	// launcherCall matches torchrun and the modules that it stands for, as a word of a command.
	launcherCall = regexp.MustCompile(`(?m)(?:^|[\s/;&|(])(?:torchrun|torch\.distributed\.(?:run|launch))(?:\s|$)`)
	// launcherRendezvous matches an option or a PET_ variable that configures or disables a launcher's rendezvous, and
	// shell text that may hide one: a sourced file, or a variable in the position of an option.
	launcherRendezvous = regexp.MustCompile(`(?im)master[-_]addr|rdzv|standalone|node[-_]rank|nnodes\W+(?:1\b|[a-z])|` +
		`(?:^|[;&|]|-c )\s*(?:source|\.)\s|(?:torchrun|distributed\.(?:run|launch))(?:[\s\\]+-\S+(?: +[^-\s]\S*)??)*?[\s\\]+"?\$`)
	// unconditionalInit matches a call of init_process_group at the top level of a script or of a function, where no flag guards it.
	unconditionalInit = regexp.MustCompile(`(?m)^(?:(?:def |if __name__).*\n(?:(?:[ \t].*)?\n)*?(?:    |\t))?[\w.]*init_process_group\(`)
	// programRendezvous matches the ways in which a program finds its peers by itself, or learns that it has none.
	programRendezvous = regexp.MustCompile(`MASTER_ADDR|WORLD_SIZE|\bRANK\b|init_method|store\s*=|\b(?:tcp|file)://|["']mpi["']`)
	// comment also matches a docstring, which may contain an example command.
	comment = regexp.MustCompile(`(?m)(?:^|[ \t])#.*$|^[ \t]*(?s:""".*?"""|'''.*?''')`)
)

// CheckRendezvous examines a job of several Workers that has neither a Master nor an elasticPolicy, whose pods get no address
// and no rank. It returns a problem if they evidently wait for one another, and a warning if they may. Such a job is valid
// if its workers are independent or set up their own rendezvous. scripts holds the text of files that the workers may run.
func (j *PyTorchJob) CheckRendezvous(scripts ...string) (problems, warnings problem.List) {
	replicas := j.Spec.PyTorchReplicaSpecs
	workers := replicas[PyTorchJobReplicaTypeWorker]
	hasSeveralWorkers := workers != nil && workers.Replicas != nil && *workers.Replicas > 1
	if !hasSeveralWorkers || len(replicas) > 1 || j.Spec.ElasticPolicy != nil {
		return nil, nil
	}
	main := pytorchJob.MainContainer(&workers.Template.Spec)
	if main == nil || len(main.EnvFrom) > 0 { // Another object may hold the variables of a rendezvous.
		return nil, nil
	}
	lines := []string{strings.Join(slices.Concat(main.Command, main.Args), " ")}
	for _, variable := range main.Env {
		lines = append(lines, variable.Name+"="+variable.Value)
	}
	text := comment.ReplaceAllString(strings.Join(append(lines, scripts...), "\n"), "")

	const cause = "%d workers with no Master and no spec.elasticPolicy get no address and no rank"
	const fix = "make one of them the Master, add elasticPolicy: {}, or give the workers their own MASTER_ADDR or --rdzv-endpoint"
	field, hasLauncher := pytorchJob.Field(PyTorchJobReplicaTypeWorker), launcherCall.MatchString(text)
	switch {
	case launcherRendezvous.MatchString(text), !hasLauncher && programRendezvous.MatchString(text):
	case hasLauncher, unconditionalInit.MatchString(text):
		problems.Addf(field, cause+", so they would never meet; "+fix, *workers.Replicas)
	default:
		warnings.Addf(field, cause+"; unless they are independent, "+fix, *workers.Replicas)
	}
	return problems, warnings
}
