package trainingpod

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/mpi"
	"github.com/regatta-ml/regatta/internal/text/shell"
)

var (
	mpiConfigMount  = corev1.VolumeMount{Name: "mpi-job-config", MountPath: "/etc/mpi"}
	mpiShellMount   = corev1.VolumeMount{Name: "mpi-job-kubectl", MountPath: "/opt/kube"}
	mpiScratchMount = corev1.VolumeMount{Name: "mpi-scratch", MountPath: "/run/mpi-scratch"}
)

const (
	mpiShellPath    = "/opt/kube/regatta"
	mpiAgentPath    = "/etc/mpi/kubexec.sh"
	mpiHostfilePath = "/etc/mpi/hostfile"
)

// The formats of the scripts in an MPIJob's ConfigMap. Their kubectl branches serve a launcher that the Training Operator
// created, which has kubectl in place of Regatta's program.
const (
	execMPIShell = `exec "${` + wellknown.EnvMPIShell + `:-` + mpiShellPath + `}" `
	// The arguments of kubexecScript are the namespace and the quoted container name.
	kubexecScript = `#!/bin/sh
[ ! -x /opt/kube/kubectl ] || { pod=$1; shift; exec /opt/kube/kubectl exec "$pod" --container=%[2]s -- /bin/sh -c "$*"; }
` + execMPIShell + mpi.ShellCommand + ` %[1]s %[2]s "$@"` + "\n"
	// The arguments of discoverHostsScript are a line that prints the launcher, the workers' selector, the slot count,
	// the namespace and the job name.
	discoverHostsScript = `#!/bin/sh
%[1]s[ ! -x /opt/kube/kubectl ] || { exec /opt/kube/kubectl get pods -l %[2]s --field-selector status.phase=Running ` +
		`-o 'jsonpath={range .items[*]}{.metadata.name}:%[3]d{"\n"}{end}'; }
` + execMPIShell + mpi.HostsCommand + " %[4]s %[5]s %[3]d\n"
)

// mpiRenderer renders the MPI-specific parts of a job.
type mpiRenderer struct {
	*Job
	launcherName, serviceAccountName string
	workerNames                      []string
	// launcherRunsRanks is true if the launcher has GPUs.
	launcherRunsRanks bool
}

func configureMPI(j *Job, spec *v1.MPIJobSpec) {
	launcher := &j.Leader().Template.Spec
	m := &mpiRenderer{Job: j, launcherName: j.getPodName(j.Leader()), launcherRunsRanks: hasGPULimit(launcher)}
	m.serviceAccountName = cmp.Or(launcher.ServiceAccountName, m.launcherName)
	m.workerNames = mapReplicas(j.findRole(v1.MPIJobReplicaTypeWorker), j.getPodName)

	j.ServerRole = v1.MPIJobReplicaTypeWorker
	j.extraResources = []client.Object{m.newConfigMap(spec)}
	if !j.config.Loopback {
		j.extraResources = append(j.extraResources, m.newLauncherRBAC()...)
	}
	j.configurePod = func(replica Replica, pod *corev1.PodSpec) {
		if replica.Type == v1.MPIJobReplicaTypeLauncher {
			m.configureLauncher(pod)
		} else {
			m.configureWorker(pod)
		}
	}
}

func hasGPULimit(pod *corev1.PodSpec) bool {
	for _, container := range pod.Containers {
		for name := range container.Resources.Limits {
			if strings.Contains(string(name), "gpu") {
				return true
			}
		}
	}
	return false
}

func (m *mpiRenderer) newConfigMap(spec *v1.MPIJobSpec) *corev1.ConfigMap {
	slotCount, hosts, echoLauncher := *spec.SlotsPerWorker, m.workerNames, ""
	if m.launcherRunsRanks {
		hosts = slices.Concat([]string{m.launcherName}, hosts)
		echoLauncher = fmt.Sprintf("echo %s:%d\n", m.launcherName, slotCount)
	}
	var hostfile strings.Builder
	for _, host := range hosts {
		fmt.Fprintf(&hostfile, "%s slots=%d\n", host, slotCount)
	}
	workerSelector := m.newRoleLabels(v1.MPIJobReplicaTypeWorker)
	return &corev1.ConfigMap{
		APIVersion: "v1", Kind: "ConfigMap", ObjectMeta: m.newObjectMeta(m.Name + "-config"),
		Data: map[string]string{
			"hostfile":          hostfile.String(),
			"kubexec.sh":        fmt.Sprintf(kubexecScript, m.Namespace, shell.Quote(spec.MainContainer)),
			"discover_hosts.sh": fmt.Sprintf(discoverHostsScript, echoLauncher, workerSelector, slotCount, m.Namespace, m.Name),
		},
	}
}

// newLauncherRBAC lets the launcher watch pods, and run commands in its own workers.
func (m *mpiRenderer) newLauncherRBAC() []client.Object {
	rules := []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get", "list", "watch"}}}
	if len(m.workerNames) > 0 { // A rule without resource names would cover every pod.
		rules = append(rules, rbacv1.PolicyRule{
			APIGroups: []string{""}, Resources: []string{"pods/exec"}, Verbs: []string{"create"}, ResourceNames: m.workerNames,
		})
	}
	rbacVersion := rbacv1.SchemeGroupVersion.String()
	return []client.Object{
		&corev1.ServiceAccount{APIVersion: "v1", Kind: "ServiceAccount", ObjectMeta: m.newObjectMeta(m.serviceAccountName)},
		&rbacv1.Role{APIVersion: rbacVersion, Kind: "Role", ObjectMeta: m.newObjectMeta(m.launcherName), Rules: rules},
		&rbacv1.RoleBinding{
			APIVersion: rbacVersion, Kind: "RoleBinding", ObjectMeta: m.newObjectMeta(m.launcherName),
			RoleRef:  rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: m.launcherName},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: m.Namespace, Name: m.serviceAccountName}},
		},
	}
}

func (m *mpiRenderer) configureWorker(pod *corev1.PodSpec) {
	main := &pod.Containers[0]
	if len(main.Command) == 0 {
		main.Command, main.Args = []string{"sleep"}, []string{"365d"}
	}
	if m.config.Loopback {
		// Open MPI names these files after the host, which all workers share on a loopback cluster.
		mountVolume(pod, mpiScratchMount, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
		for _, name := range []string{
			"btl_sm_backing_directory", "osc_sm_backing_directory", "osc_rdma_backing_directory", "btl_vader_backing_directory", "orte_tmpdir_base",
		} {
			main.Env = append(main.Env, corev1.EnvVar{Name: "OMPI_MCA_" + name, Value: mpiScratchMount.MountPath})
		}
	}
	m.mountConfigFiles(pod, "kubexec.sh") // Open MPI's daemon checks that the launcher's agent exists.
}

// configureLauncher waits for the workers in an init container, since a gang scheduler needs the launcher's pod from the start.
func (m *mpiRenderer) configureLauncher(pod *corev1.PodSpec) {
	main := &pod.Containers[0]
	resources := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("256Mi")}
	minWorkers := min(len(m.workerNames), int(m.getMinAvailable())-1)
	pod.ServiceAccountName = m.serviceAccountName
	pod.InitContainers = append(pod.InitContainers, corev1.Container{
		Name: "mpi-setup", Image: m.config.Image, SecurityContext: main.SecurityContext,
		Command:      []string{wellknown.OperatorName, mpi.SetupCommand, m.Namespace, m.Name, strconv.Itoa(minWorkers), mpiShellPath},
		VolumeMounts: []corev1.VolumeMount{mpiShellMount},
		Resources:    corev1.ResourceRequirements{Requests: resources, Limits: resources},
	})
	mountVolume(pod, mpiShellMount, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	m.mountConfigFiles(pod, "kubexec.sh", "hostfile", "discover_hosts.sh")

	env := envVars(main.Env)
	addDefault := func(name, value string) {
		if !slices.ContainsFunc(env, func(variable corev1.EnvVar) bool { return variable.Name == name }) {
			env.add(name, value)
		}
	}
	env.add("OMPI_MCA_plm_rsh_agent", mpiAgentPath)
	env.add("OMPI_MCA_orte_default_hostfile", mpiHostfilePath)
	if !m.launcherRunsRanks {
		env.add("NVIDIA_VISIBLE_DEVICES", "")
		env.add("NVIDIA_DRIVER_CAPABILITIES", "")
	}
	addDefault("I_MPI_HYDRA_BOOTSTRAP", "rsh")
	addDefault("I_MPI_HYDRA_BOOTSTRAP_EXEC", mpiAgentPath)
	addDefault("OMPI_MCA_plm_rsh_no_tree_spawn", "1")  // Workers have no permission to exec into one another.
	addDefault("PRTE_MCA_plm_ssh_agent", mpiAgentPath) // Open MPI 5 has PRTE names for the same settings.
	addDefault("PRTE_MCA_prte_default_hostfile", mpiHostfilePath)
	addDefault("PRTE_MCA_plm_ssh_no_tree_spawn", "1")
	// Open MPI excludes the loopback interface by default, although it may be the only one.
	if m.config.Loopback && !strings.Contains(encodeJSON(main), "btl_tcp_if_") {
		env.add("OMPI_MCA_btl_tcp_if_include", "127.0.0.0/8")
	}
	env.add(wellknown.EnvMPIShell, mpiShellPath)
	main.Env = env
}

func (m *mpiRenderer) mountConfigFiles(pod *corev1.PodSpec, files ...string) {
	source := &corev1.ConfigMapVolumeSource{Name: m.Name + "-config"}
	for _, file := range files {
		mode := int32(0o444)
		if strings.HasSuffix(file, ".sh") {
			mode = 0o555
		}
		source.Items = append(source.Items, corev1.KeyToPath{Key: file, Path: file, Mode: &mode})
	}
	mountVolume(pod, mpiConfigMount, corev1.VolumeSource{ConfigMap: source})
}

// mountVolume adds a volume to a pod and mounts it in the first container.
func mountVolume(pod *corev1.PodSpec, mount corev1.VolumeMount, source corev1.VolumeSource) {
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: mount.Name, VolumeSource: source})
	pod.Containers[0].VolumeMounts = append(pod.Containers[0].VolumeMounts, mount)
}
