package expectations

import (
	"slices"
	"testing"
	"time"
)

func TestAnExpectationSuppressesAWriteUntilItIsRemovedOrExpires(t *testing.T) {
	start, set := time.Unix(1000, 0), Set[string]{Timeout: time.Minute}
	checkAdd := func(key string, elapsed time.Duration, expected bool) {
		t.Helper()
		if actual := set.Add(key, start.Add(elapsed)); actual != expected {
			t.Errorf("Add(%q) after %v returned %t", key, elapsed, actual)
		}
	}
	checkAdd("a", 0, true)
	checkAdd("a", 59*time.Second, false)
	checkAdd("a", time.Minute, true)
	checkAdd("b", 0, true)
	set.Remove("b")
	checkAdd("b", 0, true)
	if expired, pendingCount := set.RemoveExpired(start.Add(time.Minute)); !slices.Equal(expired, []string{"b"}) || pendingCount != 1 {
		t.Errorf("RemoveExpired returned %v and %d; expected [b] and 1", expired, pendingCount)
	}
	set.Clear()
	checkAdd("a", time.Minute, true)
}
