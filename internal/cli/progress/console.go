package progress

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"github.com/regatta-ml/regatta/internal/text/sanitize"
)

// Console writes lines that scroll and, on a terminal, live lines under them. The cursor stays at the start of the
// live lines, so that one erasure removes them even after the window has been resized.
type Console struct {
	out io.Writer
	// terminal is nil if out is not a terminal.
	terminal *os.File

	mu sync.Mutex
	// liveText holds the live lines of each workload.
	liveText    map[string]string
	isLiveShown bool
	// isMidLine is true if the output has not ended its line, so that nothing can be drawn under it.
	isMidLine bool
}

// NewConsole returns a Console that writes to out.
func NewConsole(out io.Writer) *Console {
	c := &Console{out: out, liveText: map[string]string{}}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		c.terminal = file
	}
	return c
}

// Printf prints a line, with its control characters replaced.
func (c *Console) Printf(format string, args ...any) {
	fmt.Fprintln(c, sanitize.ReplaceControlCharacters(fmt.Sprintf(format, args...)))
}

// Write prints text unchanged, above the live lines.
func (c *Console) Write(text []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(text), c.redraw(string(text))
}

// SetLiveText sets the live lines of key. Empty text removes them.
func (c *Console) SetLiveText(key, text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.terminal == nil || c.liveText[key] == text {
		return
	}
	c.liveText[key] = text
	if text == "" {
		delete(c.liveText, key)
	}
	_ = c.redraw("") // The error could only be reported to the same stream.
}

// ClearLiveText removes all live lines.
func (c *Console) ClearLiveText() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.liveText)
	if c.isLiveShown {
		_ = c.redraw("")
	}
}

// redraw erases the live lines, writes text, and draws them again under it.
func (c *Console) redraw(text string) error {
	if text != "" {
		c.isMidLine = !strings.HasSuffix(text, "\n")
	}
	if c.isLiveShown {
		text = "\r" + ansi.EraseScreenBelow + text
	}
	c.isLiveShown = len(c.liveText) > 0 && !c.isMidLine
	if c.isLiveShown {
		width, height, _ := term.GetSize(int(c.terminal.Fd()))
		var lines []string
		for _, key := range slices.Sorted(maps.Keys(c.liveText)) {
			for line := range strings.SplitSeq(sanitize.ReplaceControlCharacters(c.liveText[key]), "\n") {
				lines = append(lines, ansi.Truncate(line, cmp.Or(width, 80)-1, "…"))
			}
		}
		lines = lines[:min(len(lines), max(cmp.Or(height, 24)-2, 1))]
		text += strings.Join(lines, "\n") + "\r"
		if len(lines) > 1 {
			text += ansi.CursorUp(len(lines) - 1)
		}
	}
	_, err := io.WriteString(c.out, text)
	return err
}
