package trainingpod

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
)

// networkMode is how a job's replicas get their addresses.
type networkMode int

const (
	// networkSubdomain needs two Services: one that gives every pod a DNS name, and one for the leader.
	networkSubdomain networkMode = iota
	// networkServicePerReplica costs a Service, and therefore three more writes, for each replica.
	networkServicePerReplica
	networkLoopback
	// networkNone gives no addresses, because the replicas are reached through the API server.
	networkNone
)

const (
	subdomainSuffix    = "-pods"
	labelIstioInject   = "sidecar.istio.io/inject"
	labelIstioRevision = "istio.io/rev"
)

// ClusterState holds the facts outside a job's spec that determine its network mode. The zero value suits a new job.
type ClusterState struct {
	// PodSubdomain is the spec.subdomain of one of the job's existing pods, whose mode must be kept. It is nil if there are none.
	PodSubdomain *string
	// GetNamespaceLabels, if set, returns the labels of the job's namespace. It is called only if they affect the result.
	GetNamespaceLabels func() map[string]string
}

func selectNetworkMode(job v1.Job, config Config, cluster ClusterState) networkMode {
	parts := job.Parts()
	switch {
	case parts.PortName == "":
		return networkNone
	case config.Loopback:
		return networkLoopback
	case cluster.PodSubdomain != nil && *cluster.PodSubdomain == job.GetName()+subdomainSuffix:
		return networkSubdomain
	case cluster.PodSubdomain != nil, job.GetAnnotations()[v1.AnnotationServicePerReplica] == "true":
		return networkServicePerReplica
	}
	for _, spec := range parts.Replicas {
		if spec == nil {
			continue
		}
		pod := &spec.Template.Spec
		hasOwnHostname := pod.HostNetwork || pod.Hostname != "" || pod.Subdomain != ""
		if hasOwnHostname || isIstioInjected(&spec.Template, cluster) {
			return networkServicePerReplica
		}
	}
	return networkSubdomain
}

func isIstioInjected(template *corev1.PodTemplateSpec, cluster ClusterState) bool {
	if inject := cmp.Or(template.Labels[labelIstioInject], template.Annotations[labelIstioInject]); inject != "" {
		return inject != "false"
	}
	if template.Labels[labelIstioRevision] != "" {
		return true
	}
	if cluster.GetNamespaceLabels == nil {
		return false
	}
	namespaceLabels := cluster.GetNamespaceLabels()
	if injection := namespaceLabels["istio-injection"]; injection != "" {
		return injection == "enabled"
	}
	return namespaceLabels[labelIstioRevision] != ""
}

// getHost returns the name by which the job's pods reach a replica.
func (j *Job) getHost(replica Replica) string {
	if j.networkMode == networkLoopback {
		return "127.0.0.1"
	}
	return j.getPodName(replica)
}

// getQualifiedHost returns a name that also resolves in other namespaces.
func (j *Job) getQualifiedHost(replica Replica) string {
	switch j.networkMode {
	case networkSubdomain:
		return j.getPodName(replica) + "." + j.Name + subdomainSuffix + "." + j.Namespace + ".svc"
	case networkServicePerReplica:
		return j.getPodName(replica) + "." + j.Namespace + ".svc"
	}
	return j.getHost(replica)
}

// getPort returns the port on which a replica listens, as it appears in the value of an environment variable.
func (j *Job) getPort(replica Replica) string {
	if j.networkMode == networkLoopback {
		return fmt.Sprintf("$(%s%s_%d)", wellknown.EnvPortPrefix, replica.Label, replica.Index)
	}
	return j.getDeclaredPort(replica.Role)
}

func (j *Job) getDeclaredPort(role *Role) string {
	ports := j.MainContainer(&role.Template.Spec).Ports
	index := slices.IndexFunc(ports, func(port corev1.ContainerPort) bool { return port.Name == j.PortName })
	return strconv.Itoa(int(ports[index].ContainerPort))
}

// setHostname puts a pod in the job's subdomain, and lets it resolve its peers by their pod names alone.
func (j *Job) setHostname(pod *corev1.Pod) {
	if j.networkMode != networkSubdomain {
		return
	}
	spec := &pod.Spec
	spec.Hostname, spec.Subdomain = pod.Name, j.Name+subdomainSuffix
	spec.DNSConfig = cmp.Or(spec.DNSConfig, &corev1.PodDNSConfig{})
	spec.DNSConfig.Searches = append(spec.DNSConfig.Searches, spec.Subdomain+"."+j.Namespace+".svc."+j.config.ClusterDomain)
}

func (j *Job) newServices() []client.Object {
	var services []client.Object
	switch j.networkMode {
	case networkSubdomain:
		services = append(services, j.newHeadlessService(j.Name+subdomainSuffix, j.newJobLabels()), j.newReplicaService(j.Leader()))
	case networkServicePerReplica:
		for replica := range j.AllReplicas {
			services = append(services, j.newReplicaService(replica))
		}
	}
	return services
}

func (j *Job) newReplicaService(replica Replica) *corev1.Service {
	service := j.newHeadlessService(j.getPodName(replica), j.newReplicaLabels(replica))
	for i, port := range j.MainContainer(&replica.Template.Spec).Ports {
		service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{
			Name: cmp.Or(port.Name, fmt.Sprint("port-", i)), Protocol: port.Protocol,
			Port: port.ContainerPort, TargetPort: intstr.FromInt32(port.ContainerPort),
		})
	}
	return service
}

// newHeadlessService publishes addresses before readiness, since a replica is often ready only after it has reached its peers.
func (j *Job) newHeadlessService(name string, selector labels.Set) *corev1.Service {
	service := &corev1.Service{
		APIVersion: "v1", Kind: "Service", ObjectMeta: j.newObjectMeta(name),
		Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: selector, PublishNotReadyAddresses: true},
	}
	service.Labels = selector
	return service
}
