package process

import (
	"bufio"
	"crypto/rand"
	"hash/crc32"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	gopsprocess "github.com/shirou/gopsutil/v4/process"

	"github.com/regatta-ml/regatta/internal/local/hostproc"
	"github.com/regatta-ml/regatta/internal/local/node/podruntime"
)

// CleanupCommand is the argument that makes this program call KillAll with the next argument.
const CleanupCommand = "sweep-local-cluster"

// envContainerID names the container in each of its processes. Those that leave its process group, as torchrun's workers
// and daemons do, are found by it or, if they have overwritten it, by their hostproc.Mark.
const envContainerID = "REGATTA_CONTAINER"

// minOrphanScanInterval limits the rate of scans, since each reads the environment of every process of the user.
const minOrphanScanInterval = 250 * time.Millisecond

// Supervisor ensures that no process outlives its container, or the cluster.
type Supervisor struct {
	// IDPrefix starts the ID of every container of this cluster process.
	IDPrefix string

	containerCount atomic.Int64
	running        sync.Map // of *Process, by container ID
	scanRequests   chan struct{}
	// parentDeathPipe reads EOF once this process, which holds parentDeathWriter, has exited.
	parentDeathPipe, parentDeathWriter *os.File
	cleanupProcess                     *exec.Cmd

	signalReports      *os.File // the standard output of every watchdog
	lastExternalSignal atomic.Pointer[time.Time]
}

// NewSupervisor starts the process that cleans up if this one is killed.
func NewSupervisor() (*Supervisor, error) {
	s := &Supervisor{IDPrefix: strings.ToLower(rand.Text()[:12]) + "-", scanRequests: make(chan struct{}, 1)}
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	s.parentDeathPipe, s.parentDeathWriter, err = os.Pipe()
	if err != nil {
		return nil, err
	}
	reportReader, reportWriter, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s.signalReports = reportWriter
	go s.readSignalReports(reportReader)
	// The cleanup process waits as a plain sh, which is small and which pkill regatta does not match.
	s.cleanupProcess = &exec.Cmd{
		Path: "/bin/sh", Args: []string{"sh", "-c", `trap '' TERM HUP; read _; exec "$PROGRAM" ` + CleanupCommand + " " + s.IDPrefix},
		Env: []string{"PROGRAM=" + program}, Dir: "/", Stdin: s.parentDeathPipe, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	go func() {
		for range s.scanRequests {
			s.KillOrphans()
			time.Sleep(minOrphanScanInterval)
		}
	}()
	return s, hostproc.Start(s.cleanupProcess)
}

// NewID returns an unused container ID.
func (s *Supervisor) NewID() string {
	return s.IDPrefix + strconv.FormatInt(s.containerCount.Add(1), 10)
}

// Close kills the processes of every container, and the cleanup process.
func (s *Supervisor) Close() {
	if s.containerCount.Load() > 0 {
		KillAll(s.IDPrefix)
	}
	if s.cleanupProcess.Process.Kill() == nil {
		_ = s.cleanupProcess.Wait() // It has just been killed.
	}
}

// KillAll kills every process of the containers whose IDs start with idPrefix.
func KillAll(idPrefix string) { (&Supervisor{IDPrefix: idPrefix}).KillOrphans() }

// KillOrphans kills the processes of the containers that are not running.
func (s *Supervisor) KillOrphans() {
	if s.IDPrefix == "" { // It would match the containers of every cluster.
		return
	}
	visited := map[int32]bool{int32(os.Getpid()): true} // This process has a container's mark while it starts that container.
	// A process may fork before it is killed, so the scan repeats until it finds none.
	for hasKilled := true; hasKilled; {
		hasKilled = false
		pids, _ := gopsprocess.Pids()
		for _, pid := range pids {
			id := s.findContainerID(int(pid))
			if _, isRunning := s.running.Load(id); id != "" && !visited[pid] && !isRunning {
				visited[pid], hasKilled = true, true
				_ = syscall.Kill(int(pid), syscall.SIGKILL) // It fails only if the process has exited.
			}
		}
	}
}

// The low markNumberBits bits of a mark hold the container's number, and the others identify the cluster.
const markNumberBits = 30

// getBaseMark returns the mark of number 0. Its high bit keeps it far from any value that an administrator would set.
func getBaseMark(idPrefix string) hostproc.Mark {
	return 1<<62 | hostproc.Mark(crc32.ChecksumIEEE([]byte(idPrefix)))<<markNumberBits
}

func (s *Supervisor) getMark(id string) hostproc.Mark {
	number, _ := strconv.ParseUint(strings.TrimPrefix(id, s.IDPrefix), 10, markNumberBits) // NewID wrote it.
	return getBaseMark(s.IDPrefix) | hostproc.Mark(number)
}

// findContainerID returns the ID of the container that a process belongs to if that ID starts with IDPrefix, and otherwise "".
func (s *Supervisor) findContainerID(pid int) string {
	if number := hostproc.GetMark(pid) ^ getBaseMark(s.IDPrefix); number < 1<<markNumberBits {
		return s.IDPrefix + strconv.FormatUint(uint64(number), 10)
	}
	env, _ := (&gopsprocess.Process{Pid: int32(pid)}).Environ()
	for _, variable := range env {
		if id, found := strings.CutPrefix(variable, envContainerID+"="); found && strings.HasPrefix(id, s.IDPrefix) {
			return id
		}
	}
	return ""
}

// A shutdown, a logout or a batch scheduler signals every process, in no particular order. A container can therefore exit,
// with any status, before the cluster process receives its own signal. Such an exit is not the program's result, so an
// exit is recorded only after a delay in which the cluster's signal can arrive. The delay is a fraction of the run time,
// which keeps short trials fast, and is longer after evidence of a signal that the node did not send.
const (
	exitDelayDivisor = 20
	maxExitDelay     = 100 * time.Millisecond
	signalExitDelay  = time.Second
)

// readSignalReports reads the ID that a container's watchdog prints when it receives SIGTERM or SIGHUP.
func (s *Supervisor) readSignalReports(reports io.Reader) {
	for lines := bufio.NewScanner(reports); lines.Scan(); {
		value, _ := s.running.Load(lines.Text())
		if p, isRunning := value.(*Process); isRunning && !p.stopRequested.IsSet() {
			s.RecordExternalSignal()
		}
	}
}

// RecordExternalSignal records that a process has just received a signal that the node did not send.
func (s *Supervisor) RecordExternalSignal() { s.lastExternalSignal.Store(new(time.Now())) }

// GetSignalDelay returns what remains of signalExitDelay since the latest external signal.
func (s *Supervisor) GetSignalDelay() time.Duration {
	if last := s.lastExternalSignal.Load(); last != nil {
		return max(signalExitDelay-time.Since(*last), 0)
	}
	return 0
}

// DelayExit returns once a container's exit can be recorded, or once stopRequested is set.
func (s *Supervisor) DelayExit(exitCode int32, runTime time.Duration, stopRequested podruntime.Latch) {
	delay := min(runTime/exitDelayDivisor, maxExitDelay)
	if exitCode == 128+int32(syscall.SIGTERM) || exitCode == 128+int32(syscall.SIGHUP) {
		delay = signalExitDelay
	}
	stopRequested.Wait(delay)
	stopRequested.Wait(s.GetSignalDelay())
}
