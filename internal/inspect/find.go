package inspect

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/manifest"
	"github.com/regatta-ml/regatta/internal/workload"
)

// ParseKind returns the registered kind that a word such as "experiments" names.
func ParseKind(word string) (kind workload.Kind, isKnown bool) {
	for _, kind := range workload.ListKinds() {
		if strings.EqualFold(kind.Kind, strings.TrimSuffix(word, "s")) {
			return kind, true
		}
	}
	return workload.Kind{}, false
}

// FindObject returns the one object of kinds that NAME or KIND/NAME refers to.
func (c *Cluster) FindObject(ctx context.Context, reference string, kinds []workload.Kind) (client.Object, error) {
	name := reference
	if word, rest, hasKind := strings.Cut(reference, "/"); hasKind {
		kind, _ := ParseKind(word)
		if !slices.Contains(kinds, kind) {
			return nil, workload.UsageErrorf("%s: this command does not take a %s", reference, word)
		}
		name, kinds = rest, []workload.Kind{kind}
	}
	var matches []client.Object
	var choices []string
	for _, kind := range kinds {
		objects, err := c.listByName(ctx, kind, name)
		canSkip := apierrors.IsForbidden(err) && len(kinds) > 1 // A user may lack permission for some kinds.
		if err != nil && !canSkip {
			return nil, err
		}
		for _, object := range objects {
			// A child or a template yields to an earlier match in its namespace, after which it is named.
			_, isTemplate := workload.Adapt(object).(workload.Template)
			isSecondary := isTemplate || metav1.GetControllerOf(object) != nil
			if len(matches) == 0 || !isSecondary || object.GetNamespace() != matches[0].GetNamespace() {
				matches = append(matches, object)
				choices = append(choices, "-n "+object.GetNamespace()+" "+workload.GetTitle(object))
			}
		}
	}
	switch len(matches) {
	case 0:
		return nil, c.newNotFoundError(ctx, name, kinds)
	case 1:
		return matches[0], nil
	}
	return nil, workload.UsageErrorf("%s is ambiguous; use one of: %s", name, strings.Join(choices, ", "))
}

// listByName lists a numerous kind in each namespace separately, because a list across namespaces makes the server read every object.
func (c *Cluster) listByName(ctx context.Context, kind workload.Kind, name string) ([]client.Object, error) {
	matchName := client.MatchingFields{"metadata.name": name}
	if c.Namespace != "" || !kind.IsNumerous {
		return c.ListObjects(ctx, kind.GroupVersionKind, matchName, client.InNamespace(c.Namespace))
	}
	var namespaces corev1.NamespaceList
	if err := c.List(ctx, &namespaces); err != nil {
		return nil, err
	}
	matches, err := workload.MapConcurrently(namespaces.Items, func(namespace corev1.Namespace) ([]client.Object, error) {
		return c.ListObjects(ctx, kind.GroupVersionKind, matchName, client.InNamespace(namespace.Name))
	})
	return slices.Concat(matches...), err
}

func (c *Cluster) newNotFoundError(ctx context.Context, name string, kinds []workload.Kind) error {
	if err := c.findOrphanLogs(name, kinds); err != nil {
		return workload.UsageError{Err: err}
	}
	subject, fix := "nothing", "regatta get lists what there is"
	if len(kinds) == 1 {
		subject = "no " + kinds[0].Kind
	}
	workloads, _ := c.ListWorkloads(ctx, workload.ListKinds()) // The result is only for the hint.
	var names []string
	for _, object := range workloads {
		names = append(names, object.GetName())
	}
	if closest := manifest.Closest(name, names); closest != "" && closest != name {
		fix = "did you mean " + closest + "?"
	}
	return workload.UsageErrorf("%s is named %q; %s", subject, name, fix)
}

// OrphanLogsError means that a name refers to no object, but that the state directory has the logs of a former one.
// That happens when a TTL or kubectl deletes the object.
type OrphanLogsError struct{ Title, Directory string }

func (e *OrphanLogsError) Error() string {
	return e.Title + " no longer exists, but its logs do; regatta logs prints them, and regatta delete removes them"
}

// findOrphanLogs returns an error, which is an OrphanLogsError unless it is ambiguous, if there are stored logs for name.
func (c *Cluster) findOrphanLogs(name string, kinds []workload.Kind) error {
	if !c.IsLocal || name != filepath.Base(name) || strings.HasPrefix(name, ".") {
		return nil
	}
	var orphan *OrphanLogsError
	var choices []string
	namespaces, _ := os.ReadDir(c.State.Path(local.LogsDir)) // Without the directory there are no logs.
	for _, namespace := range namespaces {
		if c.Namespace != "" && namespace.Name() != c.Namespace {
			continue
		}
		for _, kind := range kinds {
			directory := c.State.Logs(namespace.Name(), kind.Kind, name)
			if _, err := os.Stat(directory); err == nil {
				orphan = &OrphanLogsError{Title: strings.ToLower(kind.Kind) + "/" + name, Directory: directory}
				choices = append(choices, "-n "+namespace.Name()+" "+orphan.Title)
			}
		}
	}
	switch len(choices) {
	case 0:
		return nil
	case 1:
		return orphan
	}
	return fmt.Errorf("%s no longer exists, and its logs are ambiguous; use one of: %s", name, strings.Join(choices, ", "))
}
