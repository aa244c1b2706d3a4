package parse

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
)

// BenchmarkRead reads 100,000 lines that each report the metric, with other numbers on every line.
func BenchmarkRead(b *testing.B) {
	for _, form := range []struct{ name, format string }{
		{"bare", "loss=%.5[2]f\n"},
		{"pairs", "epoch 3 step %[1]d lr=0.001 loss=%.5f accuracy=%.4[3]f\n"},
		{"labels", "Epoch %[1]d | Train loss: %.4f | Val loss: %.4[3]f\n"},
		{"json", `{"step": %[1]d, "loss": %v, "accuracy": %[3]v, "lr": 1e-05}` + "\n"},
		{"logger", "2026-01-09 10:00:00,123 - INFO - package.trainer - step %[1]d/100000 finished in 0.12 s, " +
			"loss: %.5f, accuracy: %.4[3]f\n"},
		{"digest", "step %d loss=%.5f accuracy=%.4f sample %016[4]x\n"},
		{"free text", "step %d loss=%.5f accuracy=%.4f sample %[5]s\n"}, // each line has a new shape
		{"bar", "\rEpoch 3:  42%%|####      | %[1]d/100000 [00:01<00:02, 91.20it/s, loss=%.3f, accuracy=%.3[3]f]\n"},
	} {
		b.Run(form.name, func(b *testing.B) {
			random := rand.New(rand.NewPCG(1, 2))
			var output strings.Builder
			for step := range 100_000 {
				word := strconv.FormatUint(random.Uint64(), 36)
				fmt.Fprintf(&output, form.format, step, random.Float64(), random.Float64(), random.Uint64(), word)
			}
			stream := addTimestamps(output.String(), 100)
			b.SetBytes(int64(len(stream)))
			for b.Loop() {
				readStream(b, newLog(b, "loss"), stream, true)
			}
		})
	}
}
