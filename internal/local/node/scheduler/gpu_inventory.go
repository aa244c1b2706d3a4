package scheduler

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/regatta-ml/regatta/internal/local/hostproc"
	"github.com/regatta-ml/regatta/internal/local/node/podconfig"
)

const (
	gpuQueryTimeout = 20 * time.Second
	// gpuEstimateTimeout is how long parallel trials wait for nvidia-smi on a machine that has no NVIDIA device files.
	gpuEstimateTimeout = 500 * time.Millisecond
)

// GPUList is what is known of an inventory at one moment.
type GPUList struct {
	Devices []string
	// IsFinal allows exclusive requests to be decided, and HasEstimate allows parallel trials to be spread.
	IsFinal, HasEstimate bool
}

// GPUInventory lists the GPUs that a submitter may use, as CUDA_VISIBLE_DEVICES names them.
type GPUInventory struct {
	list    atomic.Pointer[GPUList]
	queried chan struct{} // closed once the list is final
}

// DiscoverGPUs does not wait for nvidia-smi, which can take many seconds. It calls onChange, from another goroutine, each time
// that more is known. env and dir are those of the submitter, and deviceDir holds the device files.
func DiscoverGPUs(ctx context.Context, env map[string]string, dir, deviceDir string, onChange func()) *GPUInventory {
	inventory := &GPUInventory{queried: make(chan struct{})}
	if list, isInherited := env[podconfig.EnvVisibleDevices]; isInherited {
		inventory.setFinal(parseDeviceList(list))
		return inventory
	}
	estimate := listDeviceFiles(deviceDir)
	program, err := podconfig.LookPath("nvidia-smi", env["PATH"], dir)
	if err != nil {
		inventory.setFinal(estimate)
		return inventory
	}
	initial := &GPUList{Devices: estimate, HasEstimate: len(estimate) > 0}
	inventory.list.Store(initial)
	timer := time.AfterFunc(gpuEstimateTimeout, func() {
		inventory.list.CompareAndSwap(initial, &GPUList{Devices: estimate, HasEstimate: true})
		onChange()
	})
	go func() {
		devices, err := queryGPUs(ctx, program, env)
		if err != nil {
			devices = estimate
		}
		timer.Stop()
		inventory.setFinal(devices)
		onChange()
	}()
	return inventory
}

func (g *GPUInventory) setFinal(devices []string) {
	g.list.Store(&GPUList{Devices: devices, IsFinal: true, HasEstimate: true})
	close(g.queried)
}

// GetList returns what is known now.
func (g *GPUInventory) GetList() GPUList { return *g.list.Load() }

// WaitForDevices returns the final list of devices.
func (g *GPUInventory) WaitForDevices() []string {
	<-g.queried
	return g.GetList().Devices
}

func queryGPUs(ctx context.Context, program string, env map[string]string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, gpuQueryTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, "--query-gpu=index", "--format=csv,noheader")
	cmd.Env, cmd.WaitDelay = podconfig.FormatEnv(env), time.Second
	output, err := hostproc.ReadOutput(cmd)
	return parseDeviceList(string(output)), err
}

var deviceFileName = regexp.MustCompile(`^nvidia[0-9]+$`)

// listDeviceFiles returns an index for each NVIDIA device that this process may open. CUDA numbers the accessible
// devices from 0, whatever the numbers in their file names are.
func listDeviceFiles(dir string) []string {
	var devices []string
	entries, _ := os.ReadDir(dir) // An unreadable directory has no usable device.
	for _, entry := range entries {
		if deviceFileName.MatchString(entry.Name()) && unix.Access(filepath.Join(dir, entry.Name()), unix.R_OK|unix.W_OK) == nil {
			devices = append(devices, strconv.Itoa(len(devices)))
		}
	}
	return devices
}

// parseDeviceList returns the distinct entries of a value of CUDA_VISIBLE_DEVICES, or of the output of nvidia-smi.
func parseDeviceList(list string) []string {
	var devices []string
	for id := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r <= ' ' }) {
		if strings.HasPrefix(id, "-") || id == "NoDevFiles" { // CUDA stops at an invalid entry; Slurm writes the second.
			break
		}
		if !slices.Contains(devices, id) {
			devices = append(devices, id)
		}
	}
	return devices
}
