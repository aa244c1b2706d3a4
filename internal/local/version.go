package local

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"
	"sync"
)

// protocolVersion numbers the meaning of Request and Reply. Version 0 is the protocol that had no version field.
const protocolVersion = 2

// Version identifies the program at one end of a connection. Both ends must have the same, because the cluster process
// also holds the controllers and the CRDs that a command relies on.
type Version struct {
	Protocol int `json:"protocol"`
	// Build is the version of the main module and a digest of the executable, which tells development builds apart.
	Build string `json:"build"`
}

// GetVersion returns the version of this program. It reads the executable once, because an upgrade may replace that file.
var GetVersion = sync.OnceValue(func() Version {
	module := "(devel)"
	if info, ok := debug.ReadBuildInfo(); ok {
		module = cmp.Or(info.Main.Version, module)
	}
	return Version{Protocol: protocolVersion, Build: fmt.Sprintf("%s build %.4x", module, hashExecutableHeader())}
})

// hashExecutableHeader covers the start of the executable, where the Go linker puts a build ID that depends on all its content.
// It returns nil if the executable cannot be read.
func hashExecutableHeader() []byte {
	const headerSize = 64 << 10
	path, _ := os.Executable() // Open then fails.
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.CopyN(hash, file, headerSize); err != nil {
		return nil
	}
	return hash.Sum(nil)
}

func (v Version) String() string {
	if v.Protocol == 0 {
		return "an older version"
	}
	return fmt.Sprintf("version %s, protocol %d", v.Build, v.Protocol)
}

// VersionError says that a command and the running cluster are different versions of Regatta.
type VersionError struct {
	State            State
	Cluster, Command Version
	// DetachedPIDs lists the background processes that keep the cluster running.
	DetachedPIDs []int
}

func (e *VersionError) Error() string {
	detachedFix := "Work that --detach left to regatta up continues with regatta resume NAME --detach."
	if len(e.DetachedPIDs) > 0 {
		detachedFix = fmt.Sprintf("Detached work keeps it running too: wait until that finishes, or interrupt it with `kill %s` "+
			"and continue it with regatta resume NAME --detach.", strings.Trim(fmt.Sprint(e.DetachedPIDs), "[]"))
	}
	return fmt.Sprintf("the running local cluster of %s is another Regatta (%v) than this command (%v); "+
		"stop every regatta up, ui, run, tune, resume and attach that uses this state directory with Ctrl-C, "+
		"then run this command again. %s", e.State, e.Cluster, e.Command, detachedFix)
}
