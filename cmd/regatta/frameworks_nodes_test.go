//go:build integration && frameworks

package main

import (
	"strings"
	"testing"
)

// allReduceScript prints its argument times the sum of every rank plus one, which is right only if all ranks take part.
const allReduceScript = `import os, sys, torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.tensor([dist.get_rank() + 1.0])
dist.all_reduce(total)
print(f"rank {dist.get_rank()}.{os.environ['LOCAL_RANK']}\nloss={total.item() * float(sys.argv[-1])}")
dist.destroy_process_group()
`

func TestFrameworksAllReduceWithNoManifest(t *testing.T) {
	for name, test := range map[string]struct {
		args     string
		expected []string
	}{
		"python":    {"--nodes 3 -- python train.py 1", []string{"master-0] loss=6.0", "worker-1] loss=6.0", "worker-1] rank 2.0"}},
		"torchrun":  {"--nodes 2 -- torchrun train.py 1", []string{"master-0] loss=3.0", "worker-0] rank 1.0"}},
		"processes": {"--nodes 2 --nproc-per-node 2 -- python train.py --n 1", []string{"loss=10.0", "rank 3.1"}},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.write("train.py", allReduceScript)
			u.contains(&u.startWithCommand("run", strings.Fields(test.args)...).exits(0).stderr, test.expected...)
		})
	}
}

func TestFrameworksTuneOnSeveralNodes(t *testing.T) {
	u := newUser(t)
	u.write("train.py", allReduceScript)
	args := strings.Fields("--nodes 2 -p x=1,2 --minimize loss --trials 2 -o json -- python train.py {x}")
	_, trials := u.startWithCommand("tune", args...).result(0)
	u.equal("the metrics", []string{metric(u.byValue(trials, "1")), metric(u.byValue(trials, "2"))}, []string{"3.0 3.0 3.0", "6.0 6.0 6.0"})
}
