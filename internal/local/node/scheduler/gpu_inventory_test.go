package scheduler

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/regatta-ml/regatta/internal/local/node/podconfig"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func checkNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestDiscoverGPUsDoesNotWaitForNvidiaSMI(t *testing.T) {
	dir := t.TempDir()
	program := fmt.Sprintf("#!/bin/sh\nuntil test -e '%s/answer'; do sleep 0.02; done; printf '0\\n1\\n2\\n'", dir)
	err := os.WriteFile(filepath.Join(dir, "nvidia-smi"), []byte(program), 0o700)
	for _, name := range []string{"nvidia3", "nvidia6", "nvidiactl", "nvidia-uvm"} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	checkNoError(t, err)
	checkList := func(inventory *GPUInventory, expected string) {
		t.Helper()
		if actual := fmt.Sprintf("%+v", inventory.GetList()); actual != expected {
			t.Errorf("got %s; expected %s", actual, expected)
		}
	}
	path := dir + ":" + os.Getenv("PATH")
	inherited := map[string]string{"PATH": path, podconfig.EnvVisibleDevices: "7,5"}
	checkList(DiscoverGPUs(t.Context(), inherited, dir, dir, nil), "{Devices:[7 5] IsFinal:true HasEstimate:true}")
	checkList(DiscoverGPUs(t.Context(), nil, dir, dir, nil), "{Devices:[0 1] IsFinal:true HasEstimate:true}")

	withDeviceFiles := DiscoverGPUs(t.Context(), map[string]string{"PATH": path}, dir, dir, func() {})
	checkList(withDeviceFiles, "{Devices:[0 1] IsFinal:false HasEstimate:true}")
	changes := make(chan struct{}, 2)
	withoutDeviceFiles := DiscoverGPUs(t.Context(), map[string]string{"PATH": path}, dir, t.TempDir(), func() { changes <- struct{}{} })
	<-changes
	checkList(withoutDeviceFiles, "{Devices:[] IsFinal:false HasEstimate:true}")

	checkNoError(t, os.WriteFile(filepath.Join(dir, "answer"), nil, 0o600))
	for _, inventory := range []*GPUInventory{withDeviceFiles, withoutDeviceFiles} {
		inventory.WaitForDevices()
		checkList(inventory, "{Devices:[0 1 2] IsFinal:true HasEstimate:true}")
	}
}

func TestParseDeviceListStopsAtAnInvalidEntry(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		expected := rapid.SliceOfDistinct(rapid.StringMatching(`[0-9]|GPU-[0-9a-f]{8}`), rapid.ID).Draw(t, "devices")
		separator := rapid.SampledFrom([]string{",", ", ", "\n"}).Draw(t, "separator")
		suffix := rapid.SampledFrom([]string{"", ",-1,99", ",NoDevFiles"}).Draw(t, "suffix")
		if actual := parseDeviceList(strings.Join(expected, separator) + suffix); !slices.Equal(actual, expected) {
			t.Fatalf("got %q; expected %q", actual, expected)
		}
	})
}

func FuzzParseDeviceList(f *testing.F) {
	f.Add("0, 1,1,-1,2")
	f.Fuzz(func(t *testing.T, list string) {
		devices := parseDeviceList(list)
		if again := parseDeviceList(strings.Join(devices, ",")); !slices.Equal(again, devices) {
			t.Errorf("%q became %q", devices, again)
		}
	})
}
