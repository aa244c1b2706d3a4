package trainingpod

import (
	"fmt"
	"strconv"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
)

func configurePyTorch(j *Job, spec *v1.PyTorchJobSpec) {
	leader, elastic := j.Leader(), spec.ElasticPolicy
	if elastic != nil {
		// The agents of torchrun exit together, so one that still runs joined too late to take part.
		j.SuccessPolicy, j.StopOnSuccessRole = SucceedOnAnyReplica, v1.PyTorchJobReplicaTypeWorker
		if len(elastic.Metrics) > 0 {
			j.extraResources = append(j.extraResources, newAutoscaler(j, elastic))
		}
	}
	processCount, err := strconv.Atoi(ptr.Deref(spec.NprocPerNode, ""))
	if err != nil {
		processCount = 1
	}
	j.configurePod = func(replica Replica, pod *corev1.PodSpec) {
		env := envVars{{Name: "PYTHONUNBUFFERED", Value: "1"}}
		if leader.Type == v1.PyTorchJobReplicaTypeMaster {
			env.add("MASTER_PORT", j.getPort(leader))
			env.add("PET_MASTER_PORT", j.getPort(leader))
			env.add("MASTER_ADDR", j.getHost(leader))
			env.add("PET_MASTER_ADDR", j.getHost(leader))
			env.addInt("WORLD_SIZE", j.ReplicaCount*processCount)
			env.addInt("RANK", replica.Rank())
			env.addInt("PET_NODE_RANK", replica.Rank())
			if spec.SetNodeRank {
				env.addInt("NODE_RANK", replica.Rank())
			}
		}
		if spec.NprocPerNode != nil {
			env.add("PET_NPROC_PER_NODE", *spec.NprocPerNode)
		}
		if elastic == nil {
			env.addInt("PET_NNODES", j.ReplicaCount)
		} else {
			addElasticEnv(&env, j, elastic)
		}
		env.appendToContainers(pod)
	}
}

// getRendezvousEndpoint uses an unqualified host name, because torchrun hosts the store only where that equals its own.
func getRendezvousEndpoint(j *Job, elastic *v1.ElasticPolicy) string {
	firstWorker := Replica{Role: j.findRole(v1.PyTorchJobReplicaTypeWorker)}
	host, port, isExternal := j.getHost(firstWorker), j.getPort(firstWorker), elastic.RDZVHost != nil
	for replica := range j.AllReplicas {
		if isExternal && *elastic.RDZVHost == j.getPodName(replica) {
			host, isExternal = j.getHost(replica), false
		}
	}
	if isExternal {
		host, port = *elastic.RDZVHost, j.getDeclaredPort(firstWorker.Role)
	}
	isPortChosenByNode := j.networkMode == networkLoopback && !isExternal
	if elastic.RDZVPort != nil && !isPortChosenByNode {
		port = strconv.Itoa(int(*elastic.RDZVPort))
	}
	return host + ":" + port
}

func addElasticEnv(env *envVars, j *Job, elastic *v1.ElasticPolicy) {
	env.add("PET_RDZV_ENDPOINT", getRendezvousEndpoint(j, elastic))
	env.add("PET_RDZV_BACKEND", string(ptr.Deref(elastic.RDZVBackend, v1.BackendC10D)))
	env.add("PET_NNODES", fmt.Sprintf("%d:%d", *elastic.MinReplicas, *elastic.MaxReplicas))
	if elastic.MaxRestarts != nil {
		env.addInt("PET_MAX_RESTARTS", int(*elastic.MaxRestarts))
	}
	if elastic.NProcPerNode != nil {
		env.addInt("PET_NPROC_PER_NODE", int(*elastic.NProcPerNode))
	}
	if elastic.RDZVID != nil {
		env.add("PET_RDZV_ID", *elastic.RDZVID)
	}
	var settings []string
	for _, setting := range elastic.RDZVConf {
		settings = append(settings, setting.Key+"="+setting.Value)
	}
	if len(settings) > 0 {
		env.add("PET_RDZV_CONF", strings.Join(settings, ","))
	}
	if ptr.Deref(elastic.Standalone, false) {
		env.add("PET_STANDALONE", "1")
	}
}

func newAutoscaler(j *Job, elastic *v1.ElasticPolicy) *autoscalingv2.HorizontalPodAutoscaler {
	return &autoscalingv2.HorizontalPodAutoscaler{
		APIVersion: "autoscaling/v2", Kind: "HorizontalPodAutoscaler", ObjectMeta: j.newObjectMeta(j.Name),
		Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: v1.SchemeGroupVersion.String(), Kind: j.Kind, Name: j.Name},
			MinReplicas:    elastic.MinReplicas, MaxReplicas: *elastic.MaxReplicas, Metrics: elastic.Metrics,
		},
	}
}
