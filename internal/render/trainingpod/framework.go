package trainingpod

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
)

func (j *Job) configureFramework() {
	switch object := j.Object.(type) {
	case *v1.TFJob:
		configureTensorFlow(j, &object.Spec)
	case *v1.PyTorchJob:
		configurePyTorch(j, &object.Spec)
	case *v1.XGBoostJob:
		configureXGBoost(j)
	case *v1.PaddleJob:
		j.configurePod = j.configurePaddlePod
	case *v1.JAXJob:
		j.configurePod = j.configureJAXPod
	case *v1.MPIJob:
		configureMPI(j, &object.Spec)
	default:
		panic("no framework is registered for kind " + j.Kind)
	}
}

func (j *Job) configureJAXPod(replica Replica, pod *corev1.PodSpec) {
	env := envVars{{Name: "PYTHONUNBUFFERED", Value: "1"}}
	env.add("COORDINATOR_PORT", j.getPort(j.Leader()))
	env.add("COORDINATOR_ADDRESS", j.getHost(j.Leader()))
	env.addInt("NUM_PROCESSES", j.ReplicaCount)
	env.addInt("PROCESS_ID", replica.Index)
	env.appendToContainers(pod)
}

func (j *Job) configurePaddlePod(replica Replica, pod *corev1.PodSpec) {
	env := envVars{{Name: "PYTHONUNBUFFERED", Value: "1"}}
	env.add("PADDLE_JOB_ID", j.Name)
	env.addInt("PADDLE_NNODES", j.ReplicaCount)
	leader := j.Leader()
	host := j.getHost(leader)
	if replica == leader { // Paddle's launcher becomes the master if PADDLE_MASTER has its own IP address.
		podIP := &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.podIP"}}
		env = append(env, corev1.EnvVar{Name: "POD_IP_DUMMY", ValueFrom: podIP})
		host = "$(POD_IP_DUMMY)"
	}
	env.add("PADDLE_MASTER", host+":"+j.getPort(leader))
	if replica.Type == v1.PaddleJobReplicaTypeMaster {
		env.add("PADDLE_SERVER_NUM", "1")
	} else if leader.Type == v1.PaddleJobReplicaTypeMaster {
		env.add("PADDLE_TRAINER_NUM", "1")
	}
	env.appendToContainers(pod)
}

func configureXGBoost(j *Job) {
	workers := j.findRole(v1.XGBoostJobReplicaTypeWorker)
	workerHosts := strings.Join(mapReplicas(workers, j.getHost), ",")
	if len(workerHosts) > maxEnvValueLength {
		j.Problems.Addf(j.Field(""), "WORKER_ADDRS exceeds the 128 KiB limit of an environment variable; use fewer replicas or a shorter name")
	}
	j.configurePod = func(replica Replica, pod *corev1.PodSpec) {
		var env envVars
		env.add("MASTER_PORT", j.getPort(j.Leader()))
		env.add("MASTER_ADDR", j.getHost(j.Leader()))
		env.addInt("WORLD_SIZE", j.ReplicaCount)
		env.addInt("RANK", replica.Rank())
		env.add("PYTHONUNBUFFERED", "1")
		if workerHosts != "" {
			env.add("WORKER_PORT", j.getPort(Replica{workers, replica.Index}))
			env.add("WORKER_ADDRS", workerHosts)
		}
		env.appendToContainers(pod)
	}
}

// envVars is an ordered list of environment variables.
type envVars []corev1.EnvVar

func (e *envVars) add(name, value string) { *e = append(*e, corev1.EnvVar{Name: name, Value: value}) }

func (e *envVars) addInt(name string, value int) { e.add(name, strconv.Itoa(value)) }

// appendToContainers puts the variables after the user's in every container, so that they take precedence.
func (e envVars) appendToContainers(pod *corev1.PodSpec) {
	for i := range pod.Containers {
		pod.Containers[i].Env = slices.Concat(pod.Containers[i].Env, e)
	}
}
