package install

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/deploy"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
)

const (
	// oldDBService keeps Katib's DB manager within reach once its Service has become ours.
	oldDBService = wellknown.DBManagerService + "-old"

	metricsPort, probePort = 8080, 8081
)

var (
	ours         = labels.Set{"app.kubernetes.io/name": wellknown.OperatorName}
	katibDBLabel = labels.Set{v1beta1.LabelComponent: "db-manager"}
)

// Selector matches what an installation has made.
func Selector() string { return ours.String() }

func metaOf(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: labels.Merge(ours, nil)}
}

// Objects returns all that an installation consists of, in the order in which it is applied.
func Objects(s Settings) []*unstructured.Unstructured {
	var objects []*unstructured.Unstructured
	for _, crd := range deploy.CRDs() {
		objects = append(objects, definition(crd.Manifest))
	}
	if objects = append(objects, Operator(s)...); s.Addons {
		objects = append(append(objects, definition(deploy.KueueOperatorCRD)), Addons(s)...)
	}
	return objects
}

func definition(manifest []byte) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	_ = yaml.Unmarshal(manifest, object) // it is generated
	object.SetLabels(ours)
	return object
}

// Operator returns all but the CRDs. The Service for metrics comes last, so that it is not taken from Katib before ours answers.
func Operator(s Settings) []*unstructured.Unstructured {
	objects := []client.Object{
		&corev1.Namespace{Name: s.Namespace},
		&corev1.ServiceAccount{ObjectMeta: metaOf(s.Namespace, wellknown.OperatorName)},
	}
	objects = slices.Concat(objects, rights(s), userRoles(), protection())
	if s.KatibDB {
		objects = append(objects, metricsService(s, oldDBService, katibDBLabel))
	}
	return plain(append(objects, operatorDeployment(s), metricsService(s, wellknown.DBManagerService, ours))...)
}

// plain returns objects as manifests, with their kinds and without what the server fills in.
func plain(objects ...client.Object) (manifests []*unstructured.Unstructured) {
	for _, object := range objects {
		kinds, _, _ := clientgoscheme.Scheme.ObjectKinds(object) // they are all Kubernetes' own, and plain data
		object.GetObjectKind().SetGroupVersionKind(kinds[0])
		fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		delete(fields, "status")
		manifests = append(manifests, &unstructured.Unstructured{Object: fields})
	}
	return manifests
}

// Print writes objects as a stream of YAML documents.
func Print[T client.Object](out io.Writer, objects []T) error {
	for _, object := range objects {
		text, err := yaml.Marshal(object)
		if err == nil {
			_, err = fmt.Fprintf(out, "---\n%s", text)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// metricsService keeps a pod's calls on one replica, and so in order.
func metricsService(s Settings, name string, selector labels.Set) *corev1.Service {
	return &corev1.Service{ObjectMeta: metaOf(s.Namespace, name), Spec: corev1.ServiceSpec{
		Selector: selector, SessionAffinity: corev1.ServiceAffinityClientIP,
		Ports: []corev1.ServicePort{{Name: "api", Protocol: corev1.ProtocolTCP, Port: wellknown.DBManagerPort, TargetPort: intstr.FromInt32(wellknown.DBManagerPort)}},
	}}
}

func arguments(s Settings) []string {
	args := []string{fmt.Sprint("--db-manager-bind-address=:", wellknown.DBManagerPort)}
	add := func(given bool, arg string) {
		if given {
			args = append(args, arg)
		}
	}
	add(len(s.Namespaces) > 0, "--namespace="+strings.Join(s.Namespaces, ","))
	add(len(s.TrialKinds) > 0, "--trial-kind="+strings.Join(s.TrialKinds, ","))
	add(s.GangScheduler != "", "--gang-scheduler-name="+s.GangScheduler)
	add(s.DeleteRunningPods, "--delete-running-pods")
	add(len(s.HPC.Users) > 0, "--hpc-user="+strings.Join(s.HPC.Users, ","))
	add(len(s.HPC.Priorities) > 0, "--hpc-priority="+strings.Join(s.HPC.Priorities, ","))
	add(s.HPC.GPUResource != "", "--hpc-gpu-resource="+s.HPC.GPUResource)
	add(len(s.EHPCEndpoints) > 0, "--ehpc-endpoint="+strings.Join(s.EHPCEndpoints, ","))
	add(s.EHPC, "--ehpc")
	add(s.KatibDB, fmt.Sprintf("--katib-db-manager=%s.%s:%d", oldDBService, s.Namespace, wellknown.DBManagerPort))
	add(s.KatibDB, "--katib-until="+s.KatibUntil.UTC().Format(time.RFC3339))
	return args
}

func operatorDeployment(s Settings) *appsv1.Deployment {
	field := func(name, path string) corev1.EnvVar {
		return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: path}}}
	}
	d := deployment(s.Namespace, wellknown.OperatorName, s.Image)
	c := &d.Spec.Template.Spec.Containers[0]
	c.Args, c.Ports = append(c.Args, arguments(s)...), append(c.Ports, corev1.ContainerPort{Name: "db-manager", ContainerPort: wellknown.DBManagerPort})
	c.Env = []corev1.EnvVar{field(wellknown.EnvPodName, "metadata.name"), field(wellknown.EnvPodNamespace, "metadata.namespace")}
	return d
}

// deployment runs one of the image's programs, under the ServiceAccount of its name.
func deployment(namespace, program, image string) *appsv1.Deployment {
	probe := func(path string, period int32) *corev1.Probe {
		return &corev1.Probe{
			HTTPGet:       &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(probePort)},
			PeriodSeconds: period, TimeoutSeconds: 5,
		}
	}
	container := corev1.Container{
		Name: program, Image: image, Ports: []corev1.ContainerPort{{Name: "metrics", ContainerPort: metricsPort}},
		Args:          []string{"--leader-elect", fmt.Sprint("--metrics-bind-address=:", metricsPort), fmt.Sprint("--health-probe-bind-address=:", probePort)},
		LivenessProbe: probe("/healthz", 20), ReadinessProbe: probe("/readyz", 2),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		// There is no limit, since memory grows with the Trials that users keep.
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("128Mi")}},
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}
	return &appsv1.Deployment{ObjectMeta: metaOf(namespace, program), Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: ours},
		Strategy: appsv1.DeploymentStrategy{Type: appsv1.RollingUpdateDeploymentStrategyType},
		Template: corev1.PodTemplateSpec{
			// Behind a mesh's proxy, every caller would have the proxy's address.
			ObjectMeta: metav1.ObjectMeta{
				Labels:      labels.Merge(ours, labels.Set{"sidecar.istio.io/inject": "false"}),
				Annotations: labels.Set{"linkerd.io/inject": "disabled", "prometheus.io/scrape": "true", "prometheus.io/port": fmt.Sprint(metricsPort)},
			},
			Spec: corev1.PodSpec{
				ServiceAccountName: program, Containers: []corev1.Container{container}, NodeSelector: labels.Set{corev1.LabelOSStable: "linux"},
				SecurityContext: &corev1.PodSecurityContext{RunAsNonRoot: new(true), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}},
			},
		},
	}}
}
