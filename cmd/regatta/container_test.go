//go:build integration && container

package main

// These tests run pods in their images, with a Podman that has storage of its own. Docker's client is tried
// against that Podman's socket. The only registries are on loopback.

import (
	"context"
	"errors"
	"fmt"
	"io"
	stdlog "log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/shirou/gopsutil/v4/process"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/regatta-ml/regatta/internal/local"
)

const (
	testImage = "localhost/regatta-test:1"
	nobody    = 65534
)

// rig is what the tests share.
type rig struct {
	home     string
	registry string       // its address
	stalled  atomic.Int32 // how many requests for the image called stalled it is holding
}

// engineUser is a user whose pods run through one engine.
type engineUser struct {
	*user
	*rig
	engine *local.Engine
}

func TestContainers(t *testing.T) {
	r := newRig(t)
	both := map[string]func(engineUser){
		"file collector": fileCollector, "two replicas": twoReplicas, "commands": commands, "environment": environment,
		"volumes": volumes, "exits": exits, "signals": signals, "pulls": pulls, "mpi": mpiLauncher,
		"kill both": killed(true, true), "outputs": checkOutputsInImages,
	}
	tests := map[string]map[string]func(engineUser){
		"podman": {
			"kill command": killed(true, false), "kill cluster": killed(false, true), "kill guards": killedWithGuards,
			"limits": limits, "push": push, "script": batchScript, "stalled pull": stalledPull, "odd paths": oddPaths,
			"job control": checkJobControl, "sent code": checkSentCode, "detached": checkDetachedResume,
		},
		"docker": {"files of root": filesOfRoot, "outputs of root": checkOutputsOfRoot},
	}
	for name, own := range tests {
		t.Setenv(local.EngineVariable, name)
		if _, err := exec.LookPath(name); err != nil && name == "docker" {
			t.Run(name, func(t *testing.T) { t.Skip("Docker's client is not installed") })
			continue
		}
		engine, err := local.FindEngine(t.Context())
		check(err)
		for _, group := range []map[string]func(engineUser){both, own} {
			for title, test := range group {
				t.Run(name+"/"+title, func(t *testing.T) {
					u := newUser(t)
					u.env = []string{local.EngineVariable + "=" + name}
					test(engineUser{u, r, engine})
				})
			}
		}
	}
}

func newRig(t *testing.T) *rig {
	dir, err := os.MkdirTemp("/tmp", "regatta-engine") //nolint:usetesting // Podman limits the length of its paths
	check(errors.Join(err, os.Chmod(dir, 0o711)))
	r, u := &rig{home: dir}, &user{T: t}
	t.Cleanup(func() {
		// Podman's monitor of an exec outlasts it by exit_command_delay, and would then make the directory again.
		check(wait.PollUntilContextTimeout(context.WithoutCancel(t.Context()), 100*time.Millisecond, patience, true,
			func(context.Context) (bool, error) { return len(commandLinesWith(dir)) == 0, nil }))
		check(os.RemoveAll(dir))
	})
	store := registry.New(registry.Logger(stdlog.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if strings.Contains(request.URL.Path, "/stalled/") {
			r.stalled.Add(1)
			defer r.stalled.Add(-1)
			<-request.Context().Done()
		}
		store.ServeHTTP(w, request)
	}))
	t.Cleanup(server.Close)
	r.registry = server.Listener.Addr().String()

	for variable, text := range map[string]string{
		"CONTAINERS_STORAGE_CONF": "[storage]\ndriver = 'overlay'\ngraphroot = 'DIR/graph'\nrunroot = 'DIR/run'\n[storage.options.overlay]\nskip_mount_home = 'true'\n",
		// Podman's own limits are higher than some machines allow, and its own runtime, crun, refuses those that mix both versions of cgroups.
		"CONTAINERS_CONF":            "[containers]\ndefault_ulimits = ['nofile=1024:1024', 'nproc=4096:4096']\n[engine]\nruntime = 'runc'\ntmp_dir = 'DIR/tmp'\nexit_command_delay = 10\n",
		"CONTAINERS_REGISTRIES_CONF": "[[registry]]\nlocation = '" + r.registry + "'\ninsecure = true\n",
	} {
		check(os.WriteFile(filepath.Join(dir, variable), []byte(strings.ReplaceAll(text, "DIR", dir)), 0o600))
		t.Setenv(variable, filepath.Join(dir, variable))
	}
	socket := filepath.Join(dir, "socket")
	t.Setenv("DOCKER_HOST", "unix://"+socket)
	t.Setenv("DOCKER_CONFIG", dir)
	check(os.WriteFile(filepath.Join(dir, "config.json"), []byte("{}"), 0o644))
	t.Setenv("ONLY_ON_THE_HOST", "leaked")
	t.Setenv("no_proxy", "127.0.0.1")

	build := filepath.Join(dir, "build")
	check(os.CopyFS(build, os.DirFS("testdata/container")))
	u.call("sh", "-ec", `cd "$0"; mkdir -p root/bin root/tmp; cp /bin/busybox root/bin; chmod -R a+rX .
for name in $(/bin/busybox --list); do test -e root/bin/$name || ln -s busybox root/bin/$name; done`, build)
	u.call("podman", "build", "--pull=never", "--network=host", "--layers=false", "--tag", testImage, build)
	service := exec.CommandContext(t.Context(), "podman", "system", "service", "--time=0", "unix://"+socket)
	service.Dir = dir
	check(service.Start())
	t.Cleanup(func() {
		_ = service.Wait() // it was killed
		if left := u.call("podman", "rm", "--all", "--force", "--volumes"); left != "" {
			t.Errorf("containers were left: %s", left)
		}
	})
	u.await("the socket is there", func() bool { return os.Chown(socket, nobody, nobody) == nil })
	return r
}

// commandLinesWith returns what ps would show of the processes that mention something.
func commandLinesWith(text string) (lines []string) {
	all, err := process.Processes()
	check(err)
	for _, p := range all {
		if line, _ := p.Cmdline(); strings.Contains(line, text) {
			lines = append(lines, line)
		}
	}
	return lines
}

// call returns what a program prints.
func (u *user) call(program string, args ...string) string {
	u.Helper()
	var said strings.Builder
	cmd := exec.CommandContext(context.WithoutCancel(u.Context()), program, args...)
	cmd.Stderr = &said
	out, err := cmd.Output()
	if err != nil {
		u.Fatalf("%v: %v\n%s", cmd, err, &said)
	}
	return strings.TrimSpace(string(out))
}

// runInImages starts a manifest, with the test image wherever that has none.
func (u engineUser) runInImages(manifest fmt.Stringer, args ...string) *command {
	u.Helper()
	return u.start(strings.ReplaceAll(manifest.String(), "image: none", "image: "+testImage), append([]string{"run", "-", "--runtime", "container"}, args...)...)
}

func fileCollector(u engineUser) {
	run := u.runInImages(experiment{
		values: "'1', '2'", command: []string{"train", "@"}, spec: "metricsCollectorSpec: {collector: {kind: File}}", container: "securityContext: {runAsUser: 1000}",
	}, "-o", "json")
	_, trials := run.result(0)
	u.equal("the metrics", []string{metric(u.byValue(trials, "1")), metric(u.byValue(trials, "2"))}, `["1 1 1" "2 2 2"]`)
	u.contains(&run.stderr, "in their images, through "+u.engine.String())
	u.equal("the notes", strings.Count(run.stderr.String(), "note:"), 0)
}

func twoReplicas(u engineUser) {
	run := u.runInImages(trainingJob{replicas: "Master:1 Worker:1", script: "meet", policy: "waitForAllReplicas: true"}).exits(0)
	u.contains(&run.stderr, "[j-master-0] heard j-worker-0", "[j-worker-0] got welcome")
}

// mpiLauncher does what mpirun does, in an image that has no C library.
func mpiLauncher(u engineUser) {
	run := u.runInImages(trainingJob{kind: "MPIJob", replicas: "Launcher:1 Worker:2", pod: "securityContext: {runAsUser: 1000}, terminationGracePeriodSeconds: 0", script: `
case $HOSTNAME in *worker*) test -z "$REGATTA_KUBECONFIG" -a -x /etc/mpi/kubexec.sh && exec sleep 1000;; esac
while read -r host _; do $OMPI_MCA_plm_rsh_agent $host 'echo in $HOSTNAME $FROM_IMAGE; exit 3'; echo status $?; done < /etc/mpi/hostfile`}).exits(0)
	u.contains(&run.stderr, "in j-worker-0 baked", "in j-worker-1 baked", "status 3")
}

func push(u engineUser) {
	program, err := exec.LookPath("push")
	u.must(err)
	_, trials := u.runInImages(experiment{
		command: []string{"/opt/push", "katib-db-manager.kubeflow:6789", "@"}, spec: "metricsCollectorSpec: {collector: {kind: Push}}",
		container: "securityContext: {runAsUser: 1000}, volumeMounts: [{name: p, mountPath: /opt/push, readOnly: true}, " +
			"{name: l, mountPath: /lib, readOnly: true}, {name: m, mountPath: /lib64, readOnly: true}]",
		pod: "volumes: [{name: p, hostPath: {path: " + program + "}}, {name: l, hostPath: {path: /lib}}, {name: m, hostPath: {path: /lib64, type: Directory}}]",
	}, "-o", "json").result(0)
	u.equal("the metric", metric(trials[0]), "1 1 1")
}

func batchScript(u engineUser) {
	u.write("sweep.sh", "#!/bin/sh\n#SBATCH --array=1-2\necho element $SLURM_ARRAY_TASK_ID $FROM_IMAGE in $PWD with $(ls)\n")
	u.start("", "run", "sweep.sh", "--runtime", "container", "--image", testImage).exits(0)
	u.contains(&u.start("", "logs", "sweep").exits(0).stdout, "element 1 baked in /app with meet train\n", "element 2 baked")
	run := u.start("", "run", "sweep.sh", "--runtime", "container", "--replace").exits(1)
	u.containsText(run.stdout.String()+run.stderr.String(), "specify one with --image")
}

func stalledPull(u engineUser) {
	manifest := strings.ReplaceAll(experiment{script: "echo loss=@"}.String(), "image: none", "image: '"+u.registry+"/stalled:1'")
	run := u.start(manifest, "run", "-", "--runtime", "container")
	u.await("the pull is under way", func() bool { return u.stalled.Load() > 0 })
	u.must(run.Process.Signal(os.Interrupt))
	u.contains(&run.exits(130).stderr, "note: pulling the image "+u.registry)
	u.await("the pull has ended", func() bool { return u.stalled.Load() == 0 })
}

// hang starts two trials that ignore SIGTERM until the file go is there, and returns the command and their containers.
func (u engineUser) hang() (manifest experiment, run *command, containers []string) {
	u.alone()
	manifest = experiment{
		values: "'1', '2'", spec: "parallelTrialCount: 2, maxFailedTrialCount: 0", script: "test -e /out/go || { echo @ >> /out/started; sleep 1000; }; echo loss=@ # " + u.namespace,
		container: "volumeMounts: [{name: out, mountPath: /out}]", pod: "volumes: [{name: out, hostPath: {path: '" + u.dir + "'}}]",
	}
	run = u.runInImages(manifest)
	u.await("both trials hang", func() bool { return len(u.lines("started")) == 2 })
	containers = u.containers()
	u.equal("how many containers there are", len(containers), 2)
	return manifest, run, containers
}

// containers returns the names of those, running or not, whose command mentions the user's namespace.
func (u engineUser) containers() (names []string) {
	for line := range strings.Lines(u.call("podman", "ps", "--all", "--no-trunc", "--format", "{{.Names}} {{.Command}}")) {
		if strings.Contains(line, u.namespace) {
			names = append(names, strings.Fields(line)[0])
		}
	}
	return names
}

func (u engineUser) resume(manifest experiment) {
	u.write("go", "")
	e, _ := u.runInImages(manifest, "-o", "json").result(0)
	u.equal("the trials that succeeded, and what is left on return", []any{e.Status.TrialsSucceeded, u.containers()}, "[2 []]")
}

// checkJobControl pauses and continues containers, and then kills the cluster while they are paused.
func checkJobControl(u engineUser) {
	manifest, run, containers := u.hang()
	signalCommand := func(signal syscall.Signal, expectedStatus string) {
		u.must(run.Process.Signal(signal))
		u.await("both containers are "+expectedStatus, func() bool {
			statuses := u.call("podman", append([]string{"inspect", "--format", "{{.State.Status}}"}, containers...)...)
			return strings.Count(statuses, expectedStatus) == 2
		})
	}
	signalCommand(syscall.SIGTSTP, "paused")
	signalCommand(syscall.SIGCONT, "running")
	signalCommand(syscall.SIGTSTP, "paused")
	u.must(errors.Join(syscall.Kill(int(clusterOf(run)), syscall.SIGKILL), run.Process.Kill()))
	run.exits(-1)
	u.await("no container is left", func() bool { return len(u.containers()) == 0 })
	u.resume(manifest)
}

func killed(command, cluster bool) func(engineUser) {
	return func(u engineUser) {
		manifest, run, _ := u.hang()
		pid := clusterOf(run)
		if command && cluster {
			u.must(run.Process.Signal(syscall.SIGSTOP))
		}
		if cluster {
			u.must(syscall.Kill(int(pid), syscall.SIGKILL))
		}
		if command {
			u.must(run.Process.Kill())
		}
		_ = run.Wait() // it ends either way
		u.await("no container is left", func() bool { return !running(pid) && len(u.containers()) == 0 })
		u.resume(manifest)
	}
}

func killedWithGuards(u engineUser) {
	manifest, run, containers := u.hang()
	pid := clusterOf(run)
	children, err := (&process.Process{Pid: pid}).Children()
	u.must(errors.Join(err, syscall.Kill(int(pid), syscall.SIGSTOP)))
	for _, child := range children {
		_ = child.Kill() // one may have just ended
	}
	u.must(syscall.Kill(int(pid), syscall.SIGKILL))
	run.exits(1)
	u.equal("what is left", len(u.containers()), len(containers))
	u.resume(manifest)
}

// filesOfRoot is the usual Docker on Linux: the engine is root's, and the user is not.
func filesOfRoot(u engineUser) {
	home := filepath.Join(u.home, "nobody")
	program, err := exec.LookPath("regatta")
	u.must(errors.Join(err, os.Mkdir(home, 0o700), os.Chown(home, nobody, nobody)))
	u.call("install", "-m", "755", program, home)
	manifest := experiment{
		script:    "for v in /scratch /kept; do mkdir -p $v/a/b; touch $v/a/b/c; chmod 700 $v/a; done; echo loss=@",
		container: "volumeMounts: [{name: s, mountPath: /scratch}, {name: k, mountPath: /kept}]",
		pod:       "volumes: [{name: s, emptyDir: {}}, {name: k, persistentVolumeClaim: {claimName: k}}]",
	}
	cmd := exec.CommandContext(u.Context(), "sh", "-ec", "./regatta run - --runtime container; test -e .regatta/volumes/default/k/a/b/c; rm -r .regatta")
	cmd.Dir, cmd.Env = home, append(os.Environ(), "HOME="+home, "TMPDIR=/tmp", u.env[0])
	cmd.Stdin = strings.NewReader(strings.ReplaceAll(manifest.String(), "image: none", "image: "+testImage))
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	if out, err := cmd.CombinedOutput(); err != nil {
		u.Fatalf("%v\n%s", err, out)
	}
}
