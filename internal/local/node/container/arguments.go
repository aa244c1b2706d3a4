package container

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/regatta-ml/regatta/internal/kube/wellknown"
	"github.com/regatta-ml/regatta/internal/local"
	"github.com/regatta-ml/regatta/internal/local/node/podconfig"
)

// getCreateArguments returns the arguments of the engine's create command, apart from the container's name and environment.
// mountSources has the resolved source of each of c.mounts.
func (c *config) getCreateArguments(engine local.Engine, mountSources []string) []string {
	hostname := cmp.Or(c.pod.Spec.Hostname, strings.TrimRight(fmt.Sprintf("%.63s", c.pod.Name), "-."))
	args := []string{
		"--pull=never", "--network=host", "--hostname=" + hostname, "--add-host=" + hostname + ":" + podconfig.NodeIP,
		"--log-driver=none", "--no-healthcheck",
		"--stop-timeout=0",             // The node applies the grace period, and a removal must be immediate.
		"--security-opt=label=disable", // SELinux would deny the container access to its volumes.
	}
	if engine.Podman {
		args = append(args, "--http-proxy=false") // Podman would copy the client's proxy variables.
	}
	for _, alias := range c.pod.Spec.HostAliases {
		for _, name := range alias.Hostnames {
			args = append(args, "--add-host="+name+":"+alias.IP)
		}
	}
	for i, mount := range c.mounts {
		option := "--mount=type=bind," + quoteCSV("source="+mountSources[i]) + "," + quoteCSV("target="+mount.target)
		if mount.isReadOnly {
			option += ",readonly"
		}
		args = append(args, option)
	}
	if c.spec.WorkingDir != "" {
		args = append(args, "--workdir="+c.getWorkingDir())
		if c.lacksWorkingDir {
			args = append(args, "--mount=type=volume,"+quoteCSV("target="+c.getWorkingDir()))
		}
	}
	args = slices.Concat(args, c.getResourceArguments(engine), c.getSecurityArguments())
	// The engines follow Kubernetes' rule: an entrypoint drops the image's CMD, and arguments replace it.
	if len(c.command) > 0 {
		return slices.Concat(args, []string{"--entrypoint=" + c.command[0], c.image.ID}, c.command[1:], c.args)
	}
	return slices.Concat(args, []string{c.image.ID}, c.args)
}

func (c *config) getWorkingDir() string { return path.Join("/", c.spec.WorkingDir) }

func (c *config) getStopSignal() string {
	// As process 1, sleep ignores any other signal, and every MPIJob would wait for its workers' whole grace period.
	if len(c.command) > 0 && path.Base(c.command[0]) == "sleep" {
		return "KILL"
	}
	return cmp.Or(c.image.Config.StopSignal, "TERM")
}

// quoteCSV quotes a field of an option that the engines parse as a line of CSV.
func quoteCSV(field string) string { return `"` + strings.ReplaceAll(field, `"`, `""`) + `"` }

func (c *config) getResourceArguments(engine local.Engine) (args []string) {
	const minMilliCPU, minMemory = 10, 6 << 20 // The engines reject lower limits, and more CPUs than they have.
	milliCPU, memory := c.spec.Resources.Limits.Cpu().MilliValue(), c.spec.Resources.Limits.Memory().Value()
	if milliCPU > 0 && milliCPU < engine.CPUs*1000 && engine.LimitsCPU {
		args = append(args, fmt.Sprint("--cpus=", float64(max(milliCPU, minMilliCPU))/1000))
	}
	if limit := max(memory, minMemory); memory > 0 && engine.LimitsMemory {
		args = append(args, fmt.Sprint("--memory=", limit), fmt.Sprint("--memory-swap=", limit))
	}
	if engine.LimitsPids {
		args = append(args, "--pids-limit=-1") // Podman's default of 2,048 counts threads.
	}
	if c.pod.Spec.HostIPC {
		args = append(args, "--ipc=host")
	} else if c.shmBytes > 0 {
		args = append(args, fmt.Sprint("--shm-size=", c.shmBytes))
	}
	if engine.Podman {
		for _, gpu := range c.gpus {
			args = append(args, "--device="+wellknown.GPUResource+"="+gpu)
		}
	} else if len(c.gpus) > 0 {
		args = append(args, "--gpus="+quoteCSV("device="+strings.Join(c.gpus, ",")))
	}
	return args
}

func (c *config) getSecurityArguments() (args []string) {
	security, podSecurity := c.getSecurityContext(), ptr.Deref(c.pod.Spec.SecurityContext, corev1.PodSecurityContext{})
	if security.RunAsGroup != nil {
		args = append(args, fmt.Sprintf("--user=%s:%d", c.getUser(), *security.RunAsGroup))
	} else if security.RunAsUser != nil {
		args = append(args, "--user="+c.getUser())
	}
	if podSecurity.FSGroup != nil {
		args = append(args, fmt.Sprint("--group-add=", *podSecurity.FSGroup))
	}
	for _, group := range podSecurity.SupplementalGroups {
		args = append(args, fmt.Sprint("--group-add=", group))
	}
	capabilities := ptr.Deref(security.Capabilities, corev1.Capabilities{})
	for _, name := range capabilities.Drop {
		args = append(args, "--cap-drop="+string(name))
	}
	for _, name := range capabilities.Add {
		args = append(args, "--cap-add="+string(name))
	}
	if ptr.Deref(security.Privileged, false) {
		args = append(args, "--privileged")
	}
	if ptr.Deref(security.ReadOnlyRootFilesystem, false) {
		args = append(args, "--read-only")
	}
	if !ptr.Deref(security.AllowPrivilegeEscalation, true) {
		args = append(args, "--security-opt=no-new-privileges")
	}
	return args
}

var envFileName = regexp.MustCompile(`^[^#\s]\S*$`)

// splitEnvironment keeps a container's variables out of the engine's arguments, which every user can see. They go in an env
// file, where they cannot affect the client as HOME or DOCKER_HOST would. The client inherits the few that do not fit on a
// line of that file, and passes them on by name.
func splitEnvironment(env map[string]string) (envFile string, inherited map[string]string, err error) {
	const maxLineLength = 60_000
	var lines strings.Builder
	inherited = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		line := name + "=" + env[name]
		fitsOnOneLine := !strings.ContainsAny(line, "\r\n") && len(line) < maxLineLength
		switch {
		case strings.ContainsRune(line, 0):
			return "", nil, fmt.Errorf("the variable %s contains a NUL byte, which an environment cannot hold; mount it as a file", name)
		case envFileName.MatchString(name) && fitsOnOneLine && utf8.ValidString(line):
			lines.WriteString(line + "\n")
		case strings.HasSuffix(name, "*"), name == "PATH", name == "HOME": // Podman expands the pattern, and the client uses the others.
			return "", nil, fmt.Errorf("the variable %s cannot be passed to the engine with this value; make it one short line", name)
		default:
			inherited[name] = env[name]
		}
	}
	return lines.String(), inherited, nil
}
