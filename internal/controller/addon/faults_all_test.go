//go:build faults

package addon

import (
	"testing"

	"github.com/regatta-ml/regatta/test/faults"
)

func TestEveryFault(t *testing.T) {
	tally := faults.NewTally(t)
	for _, kind := range append(faults.Kinds, recreate) {
		t.Run("kueue/"+string(kind), func(t *testing.T) { tally.Series(t, kind, runLifecycle) })
	}
}
