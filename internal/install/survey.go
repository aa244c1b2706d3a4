package install

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	cachev1 "github.com/regatta-ml/regatta/api/cache/v1"
	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/kube/apiobject"
	"github.com/regatta-ml/regatta/internal/kube/katib"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/render/trialtemplate"
)

// Cluster is where an installation is.
type Cluster struct {
	client.Client
	// Say is given each thing that is worth telling the administrator.
	Say func(format string, args ...any)
}

// Obstacles lists what an administrator must see to before installing. Nothing has been changed.
type Obstacles []string

func (o Obstacles) Error() string {
	return "nothing was installed, because:\n- " + strings.Join(o, "\n- ") + "\nRunning jobs and trials carry on meanwhile. docs/migration.md has every step."
}

// Installed returns the settings of the installation, or nil if there is none.
func (c Cluster) Installed(ctx context.Context) (*Settings, error) {
	var role rbacv1.ClusterRole
	if err := c.Get(ctx, client.ObjectKey{Name: wellknown.OperatorName}, &role); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	s := &Settings{}
	if err := json.Unmarshal([]byte(role.Annotations[annotationSettings]), s); err != nil {
		return nil, fmt.Errorf("the annotation %s of the ClusterRole %s cannot be read: %w", annotationSettings, role.Name, err)
	}
	var d appsv1.Deployment
	err := c.Get(ctx, client.ObjectKey{Namespace: s.Namespace, Name: wellknown.OperatorName}, &d)
	if err == nil {
		s.Image = d.Spec.Template.Spec.Containers[0].Image
	}
	err = client.IgnoreNotFound(err)
	for name, granted := range map[string]*bool{mpiRole: &s.MPI, ehpcRole: &s.EHPC, cachev1.Program: &s.Addons} { // each role is its own record
		roleErr := c.Get(ctx, client.ObjectKey{Name: name}, &role)
		*granted, err = roleErr == nil, cmp.Or(err, client.IgnoreNotFound(roleErr))
	}
	return s, err
}

// upstreamControllers has the labels of their pods.
var upstreamControllers = []labels.Set{{v1beta1.LabelComponent: "controller"}, {"control-plane": "kubeflow-training-operator"}}

// survey completes the settings, and returns what stands in their way.
func (c Cluster) survey(ctx context.Context, s *Settings) (obstacles Obstacles, err error) {
	add := func(format string, args ...any) { obstacles = append(obstacles, fmt.Sprintf(format, args...)) }
	var deployments appsv1.DeploymentList
	if err := c.List(ctx, &deployments); err != nil {
		return nil, err
	}
	for _, d := range deployments.Items {
		has := func(wanted labels.Set) bool { return wanted.AsSelector().Matches(labels.Set(d.Spec.Template.Labels)) }
		switch live := ptr.Deref(d.Spec.Replicas, 1) > 0 || d.Status.Replicas > 0; {
		case live && slices.ContainsFunc(upstreamControllers, has):
			add("%s would fight over the same objects; stop it: kubectl -n %s scale deployment/%[1]s --replicas=0", d.Name, d.Namespace)
		case live && has(katibDBLabel) && d.Namespace == s.Namespace:
			s.KatibDB = true
		case live && has(katibDBLabel):
			add("Katib's trials report to the namespace %s; install there, with --namespace %[1]s", d.Namespace)
		}
	}
	for _, namespace := range s.Namespaces {
		if err := c.Get(ctx, client.ObjectKey{Name: namespace}, &corev1.Namespace{}); apierrors.IsNotFound(err) && namespace != s.Namespace {
			add("there is no namespace %s; create it: kubectl create namespace %[1]s", namespace)
		}
	}
	s.Plurals = map[string]string{}
	for _, name := range s.TrialKinds {
		kind, _ := trialtemplate.ParseKind(name) // Validate has seen to it
		if mapping, err := c.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version); err != nil {
			c.Say("warning: the cluster does not serve %s; trials of it wait until it does", name)
		} else if s.Plurals[name] = mapping.Resource.Resource; mapping.Scope.Name() != meta.RESTScopeNameNamespace {
			add("a %s is in no namespace, so it cannot be a trial", kind.Kind)
		}
	}
	err = errors.Join(c.surveyTrials(ctx, s), c.surveyWebhooks(ctx, add), c.surveyExperiments(ctx, *s, add), c.surveyMPI(ctx, *s))
	return obstacles, err
}

// surveyTrials marks where Katib's Trials end, once and for all.
func (c Cluster) surveyTrials(ctx context.Context, s *Settings) error {
	if !s.KatibDB || !s.KatibUntil.IsZero() {
		return nil
	}
	trials, err := c.list(ctx, v1beta1.TrialKind)
	s.KatibUntil = time.Unix(0, 0)
	for _, trial := range trials {
		if created := trial.GetCreationTimestamp().Time; created.After(s.KatibUntil) {
			s.KatibUntil = created
		}
	}
	return err
}

// surveyWebhooks finds upstream's, which refuse every request once their controller has stopped.
func (c Cluster) surveyWebhooks(ctx context.Context, add func(string, ...any)) error {
	for _, kind := range []string{"ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"} {
		all, err := c.list(ctx, admissionv1.SchemeGroupVersion.WithKind(kind))
		if err != nil {
			return err
		}
		for _, hooks := range all {
			if name := hooks.GetName(); name == "katib.kubeflow.org" || name == "validator.training-operator.kubeflow.org" {
				add("a webhook would refuse jobs or pods; delete it: kubectl delete %s %s", strings.ToLower(kind), name)
			}
		}
	}
	return nil
}

// surveyExperiments finds those that Katib is running and that we would fail.
func (c Cluster) surveyExperiments(ctx context.Context, s Settings, add func(string, ...any)) error {
	var all v1beta1.ExperimentList
	if err := c.List(ctx, &all); err != nil {
		return ignoreUnserved(err)
	}
	config := trialtemplate.NewDefaultConfig(c.Scheme())
	config.Namespace = s.Namespace
	if err := config.AllowKinds(s.TrialKinds); err != nil {
		return err
	}
	for _, e := range all.Items {
		if !katib.HasFinalizer(&e) || e.Finished() || e.DeletionTimestamp != nil || !s.serves(e.Namespace) {
			continue
		}
		found := trialtemplate.Check(&e)
		if len(found) == 0 {
			var source corev1.ConfigMap
			if ref := e.Spec.TrialTemplate.ConfigMap; ref != nil && c.Get(ctx, client.ObjectKey{Namespace: ref.ConfigMapNamespace, Name: ref.ConfigMapName}, &source) != nil {
				continue // the operator will wait for it
			}
			_, found = config.NewTemplate(&e, &source)
		}
		if len(found) > 0 {
			add("the Experiment %s/%s cannot carry on unless this is mended; otherwise let Katib finish it, or delete it: %s", e.Namespace, e.Name, found)
		}
	}
	return nil
}

func (c Cluster) surveyMPI(ctx context.Context, s Settings) error {
	var all v1.MPIJobList
	err := c.List(ctx, &all)
	if !s.MPI && slices.ContainsFunc(all.Items, func(job v1.MPIJob) bool { return !job.Status.Finished() && s.serves(job.Namespace) }) {
		c.Say("warning: there are unfinished MPIJobs, which get no new pods until you add --mpi")
	}
	return ignoreUnserved(err)
}

func (s Settings) serves(namespace string) bool {
	return len(s.Namespaces) == 0 || slices.Contains(s.Namespaces, namespace)
}

func ignoreUnserved(err error) error {
	if meta.IsNoMatchError(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}

// list returns the metadata of the objects of a kind, and none if the cluster does not serve it.
func (c Cluster) list(ctx context.Context, kind schema.GroupVersionKind, options ...client.ListOption) (objects []client.Object, err error) {
	var all metav1.PartialObjectMetadataList
	all.SetGroupVersionKind(kind)
	err = c.List(ctx, &all, options...)
	for _, item := range all.Items {
		item.SetGroupVersionKind(kind)
		objects = append(objects, &item)
	}
	return objects, ignoreUnserved(err)
}

// isTaken reports whether a CRD's name holds objects in a version that ours lacks, as that of the MPI Operator does.
func (c Cluster) isTaken(ctx context.Context, crd *unstructured.Unstructured) (bool, error) {
	stored := &unstructured.Unstructured{}
	stored.SetGroupVersionKind(crd.GroupVersionKind())
	if err := c.Get(ctx, client.ObjectKeyFromObject(crd), stored); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	held, _, err := unstructured.NestedStringSlice(stored.Object, "status", "storedVersions")
	return slices.ContainsFunc(held, func(name string) bool {
		return !slices.ContainsFunc(apiobject.GetNestedMaps(crd.Object, "spec", "versions"), func(v map[string]any) bool { return v["name"] == name })
	}), err
}
