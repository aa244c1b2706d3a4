package parse

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"strings"
)

// epochScale keeps three decimals of a fractional epoch, which Hugging Face's Trainer prints.
const epochScale = 1000

// counter is the epoch and the step that the output gives for a value. It shows where a later run of the program continues.
// Each field is one more than its number, so that 0 means absent. Epoch is multiplied by epochScale.
type counter struct {
	Epoch int64 `json:",omitempty"`
	Step  int64 `json:",omitempty"`
}

// compare orders two counters by the fields that both have. It is false if there is none.
func (c counter) compare(other counter) (order int, isComparable bool) {
	haveEpochs, haveSteps := c.Epoch > 0 && other.Epoch > 0, c.Step > 0 && other.Step > 0
	if haveEpochs {
		order = cmp.Compare(c.Epoch, other.Epoch)
	}
	if haveSteps && order == 0 {
		order = cmp.Compare(c.Step, other.Step)
	}
	return order, haveEpochs || haveSteps
}

func (c counter) isBefore(other counter) bool {
	order, _ := c.compare(other)
	return order < 0
}

// update returns the counter after a line that shows printed. A step without an epoch belongs to the current epoch.
func (c counter) update(printed counter) counter {
	if printed.Epoch > 0 {
		return printed
	}
	return counter{c.Epoch, cmp.Or(printed.Step, c.Step)}
}

var (
	epochCounterWords = newWordSet("epoch ep")
	stepCounterWords  = newWordSet("step global_step iter iteration batch round episode update generation total_timesteps")
)

// counterLayout holds the offsets at which a line shows its counter.
type counterLayout struct {
	epoch, step runOffset
	// isIndex is set if no word names the numbers, as in "[12] loss=1". They then apply to their own line only.
	isIndex bool
}

var noCounterLayout = counterLayout{epoch: noOffset, step: noOffset}

// findCounterLayout ignores what follows a word such as "best" or "resumed", since that is the counter of an earlier value.
func findCounterLayout(text []byte, runs digitRuns) counterLayout {
	layout := noCounterLayout
	text = text[:min(len(text), maxShapeLength)]
	previous := ""
	for start := 0; start < len(text); start++ {
		end := skip(text, start, func(c byte) bool { return isLetter(c) || c == '_' })
		if end == start || end-start > maxWordLength {
			start = end
			continue
		}
		word := strings.ToLower(strings.Trim(string(text[start:end]), "_"))
		if word == "best" || recallWords[word] {
			break
		}
		isDivisor := at(text, start-1) == '/' && isLetter(at(text, start-2)) && previous != "train" // As in "ms/step" or "loss/epoch".
		isRate := previous == "per" || isDivisor
		number := skip(text, end, func(c byte) bool { return isOneOf(c, ` :=#[('"|`) })
		switch {
		case isRate || !isDigit(at(text, number)):
		case epochCounterWords[word] && layout.epoch == noOffset && endsCounter(text, skipDecimal(text, number)):
			layout.epoch = runs.locate(number)
		case stepCounterWords[word] && layout.step == noOffset && endsCounter(text, skip(text, number, isDigit)):
			layout.step = runs.locate(number)
		}
		previous, start = word, end
	}
	if layout == noCounterLayout {
		return findIndexLayout(text, runs)
	}
	return layout
}

// findIndexLayout finds the numbers that start a line: the step in "[12]" or "12:", and the epoch and the step in "[3, 200]".
func findIndexLayout(text []byte, runs digitRuns) counterLayout {
	closer, first := byte(':'), 0
	if at(text, 0) == '[' {
		closer, first = ']', skip(text, 1, isBlank)
	}
	layout, last := counterLayout{epoch: noOffset, isIndex: true}, first
	if end := skip(text, first, isDigit); closer == ']' && end > first && at(text, end) == ',' {
		layout.epoch, last = runs.locate(first), skip(text, end+1, isBlank)
	}
	if end := skip(text, last, isDigit); end == last || at(text, end) != closer || !isBlank(at(text, end+1)) {
		return noCounterLayout
	}
	layout.step = runs.locate(last)
	return layout
}

func skipDecimal(text []byte, start int) int {
	end := skip(text, start, isDigit)
	if at(text, end) == '.' {
		return skip(text, end+1, isDigit)
	}
	return end
}

// endsCounter reports whether the digits before offset end are a whole number, with no unit and no further decimals.
func endsCounter(text []byte, end int) bool {
	next := at(text, end)
	return !isLetter(next) && next != '%' && (next != '.' || !isDigit(at(text, end+1)))
}

func (l counterLayout) read(text []byte, runs digitRuns) (c counter) {
	if l.epoch != noOffset {
		c.Epoch = parseEpoch(text, runs.resolve(l.epoch))
	}
	if l.step != noOffset {
		c.Step = parseStep(text, runs.resolve(l.step))
	}
	return c
}

// parseStep returns the value of counter.Step for the number at offset start.
func parseStep(text []byte, start int) int64 {
	step, _ := parseCount(text, start)
	return step + 1
}

// parseEpoch returns the value of counter.Epoch for the number at offset start.
func parseEpoch(text []byte, start int) int64 {
	const maxEpoch = 1e12 // Larger numbers are equal, and do not overflow.
	epoch, end := parseCount(text, start)
	if epoch < 0 {
		return 0
	}
	scaled := min(epoch, maxEpoch) * epochScale
	if at(text, end) == '.' {
		for i, weight := end+1, int64(epochScale/10); weight > 0 && isDigit(at(text, i)); i, weight = i+1, weight/10 {
			scaled += weight * int64(text[i]-'0')
		}
	}
	return scaled + 1
}

// observeCounter sets the counter of the values in a segment, and of those in later lines that show none.
func (p *parser) observeCounter(layout counterLayout, text []byte, runs digitRuns) {
	p.counter = p.Counter.update(layout.read(text, runs))
	if !layout.isIndex {
		p.Counter = p.counter
	}
}

// counterColumns holds the indexes of the columns of a table that count epochs and steps. Each is -1 if there is none.
type counterColumns struct{ epoch, step int }

func findCounterColumns(header []byte, cells []cell) counterColumns {
	columns := counterColumns{-1, -1}
	for index, c := range cells {
		switch title := bytes.ToLower(trimTitle(c.getText(header))); {
		case epochCounterWords[string(title)]:
			columns.epoch = index
		case stepCounterWords[string(title)]:
			columns.step = index
		}
	}
	return columns
}

func (r row) readCounter() (c counter) {
	if index := r.split.counters.epoch; index >= 0 {
		c.Epoch = parseEpoch(r.cells[index].getText(r.text), 0)
	}
	if index := r.split.counters.step; index >= 0 {
		c.Step = parseStep(r.cells[index].getText(r.text), 0)
	}
	return c
}

// encodeCounters returns the differences between the counters of consecutive points as varints, or nil if no point has one.
func encodeCounters(points []point) (data []byte) {
	var previous counter
	hasCounter := false
	for _, p := range points {
		data = binary.AppendVarint(binary.AppendVarint(data, p.counter.Epoch-previous.Epoch), p.counter.Step-previous.Step)
		previous, hasCounter = p.counter, hasCounter || p.counter != counter{}
	}
	if !hasCounter {
		return nil
	}
	return data
}

// decodeCounters is the inverse of encodeCounters. The points that data does not cover get no counter.
func decodeCounters(data []byte, points []point) {
	var current counter
	reader := bytes.NewReader(data)
	for i := range points {
		epochDelta, _ := binary.ReadVarint(reader) // After an error, the next read fails too.
		stepDelta, err := binary.ReadVarint(reader)
		if err != nil {
			return
		}
		current = counter{current.Epoch + epochDelta, current.Step + stepDelta}
		points[i].counter = current
	}
}
