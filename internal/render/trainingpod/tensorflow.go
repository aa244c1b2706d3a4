package trainingpod

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"
)

const (
	// maxInlineClusterLength bounds the cluster spec that each pod holds, since the pods' total size grows with the square
	// of their number. A longer one is stored once, and the kubelet expands it into TF_CONFIG through envTFCluster.
	maxInlineClusterLength = 8 << 10
	envTFCluster           = "REGATTA_TF_CLUSTER"
)

func configureTensorFlow(j *Job, spec *v1.TFJobSpec) {
	j.ServerRole, j.EvaluatorRole = v1.TFJobReplicaTypePS, v1.TFJobReplicaTypeEval
	if j.Leader().Type == v1.TFJobReplicaTypeWorker && *spec.SuccessPolicy != v1.SuccessPolicyAllWorkers {
		j.SuccessPolicy = SucceedOnFirstReplica
	}
	if servers := j.findRole(v1.TFJobReplicaTypePS); servers != nil && servers.Count > 0 {
		j.StopOnSuccessRole = v1.TFJobReplicaTypeWorker // Workers cannot progress once the parameter servers have stopped.
	}
	prepareTFConfig := prepareFullTFConfig
	if spec.EnableDynamicWorker {
		j.OptionalRole, prepareTFConfig = v1.TFJobReplicaTypeWorker, prepareSparseTFConfig
	}
	getEnv := prepareTFConfig(j)
	j.configurePod = func(replica Replica, pod *corev1.PodSpec) {
		if main := j.MainContainer(pod); j.ReplicaCount > 1 {
			main.Env = append(main.Env, getEnv(replica)...)
		}
	}
}

// prepareFullTFConfig gives each replica the addresses of all replicas.
func prepareFullTFConfig(j *Job) func(Replica) envVars {
	encodeCluster := func(getHost func(Replica) string) string {
		addresses := map[string][]string{}
		for _, role := range j.Roles {
			addresses[role.Label] = mapReplicas(role, func(replica Replica) string { return getHost(replica) + ":" + j.getPort(replica) })
		}
		return encodeJSON(addresses)
	}
	cluster := encodeCluster(j.getQualifiedHost)
	if len(cluster) > maxEnvValueLength {
		cluster = encodeCluster(j.getHost)
	}
	if len(cluster) > maxEnvValueLength {
		j.Problems.Addf(j.Field(""),
			"TF_CONFIG exceeds the 128 KiB limit of an environment variable; use fewer replicas, a shorter name or enableDynamicWorker")
	}
	var sharedEnv envVars
	if len(cluster) > maxInlineClusterLength && j.networkMode != networkLoopback {
		configMap := &corev1.ConfigMap{
			APIVersion: "v1", Kind: "ConfigMap", ObjectMeta: j.newObjectMeta(j.Name + "-cluster-" + computeDigest(cluster)),
			Immutable: new(true), Data: map[string]string{"cluster": cluster},
		}
		j.extraResources = append(j.extraResources, configMap)
		key := &corev1.ConfigMapKeySelector{Name: configMap.Name, Key: "cluster"}
		sharedEnv = envVars{{Name: envTFCluster, ValueFrom: &corev1.EnvVarSource{ConfigMapKeyRef: key}}}
		cluster = "$(" + envTFCluster + ")"
	}
	return func(replica Replica) envVars {
		env := sharedEnv
		env.add("TF_CONFIG", fmt.Sprintf(`{"cluster":%s,"task":%s,"environment":"cloud"}`, cluster, encodeTFTask(replica)))
		return env
	}
}

// prepareSparseTFConfig gives each replica its own address, and each worker those of the parameter servers too.
func prepareSparseTFConfig(j *Job) func(Replica) envVars {
	getAddress := func(replica Replica) string { return j.getQualifiedHost(replica) + ":" + j.getPort(replica) }
	allServers := mapReplicas(j.findRole(v1.TFJobReplicaTypePS), getAddress)
	return func(replica Replica) envVars {
		workers, servers := map[int]string{}, []string{}
		switch replica.Type {
		case v1.TFJobReplicaTypeWorker:
			workers[replica.Index], servers = getAddress(replica), allServers
		case v1.TFJobReplicaTypePS:
			servers = append(servers, getAddress(replica))
		}
		config := fmt.Sprintf(`{"cluster":{"worker":%s,"ps":%s},"task":%s}`, encodeJSON(workers), encodeJSON(servers), encodeTFTask(replica))
		return envVars{{Name: "TF_CONFIG", Value: config}}
	}
}

func encodeTFTask(replica Replica) string {
	return fmt.Sprintf(`{"type":%q,"index":%d}`, replica.Label, replica.Index)
}
