package parse

import "time"

// maxPendingCount bounds the values that wait for the end of their bar.
const maxPendingCount = 256

// pendingValue is the latest value that a bar shows for one label. The parser reduces the redraws of a bar to one value for
// each epoch or finished bar. The fields are stored in checkpoints.
type pendingValue struct {
	Metric   int
	Label    label
	Value    string
	Line     []byte
	UnixNano int64
	Position position
	Counter  counter `json:",omitzero"`
	// Previous is the value at the end of the bar before this one.
	Previous  string
	IsCounted bool
	// IsClosed is set once it is known that the next value belongs to another bar.
	IsClosed bool
}

func (p *parser) findPending(metric int, l label) *pendingValue {
	for i := range p.Pending {
		if v := &p.Pending[i]; v.Metric == metric && v.Label.Key == l.Key {
			return v
		}
	}
	return nil
}

// isRedrawingStatus reports whether the current line has shown a value of the label that a carriage return overwrote.
func (p *parser) isRedrawingStatus(metric int, l label) bool {
	v := p.findPending(metric, l)
	return v != nil && v.Position.Kind == redrawStatus && !v.IsClosed
}

func (p *parser) countOnce(v *pendingValue) {
	// A bar that counts epochs draws its last value again when the counter reaches the total.
	isRepetition := v.Position.CountsEpochs && v.Position.isFinished() && v.Value == v.Previous
	if !v.IsCounted && !isRepetition {
		valueOrigin := originProgress
		if len(p.format.filters) > 0 {
			valueOrigin = originOrdinary // Whatever a filter matches counts.
		}
		p.metrics[v.Metric].add(v.Label, valueOrigin, v.Value, v.Line, time.Unix(0, v.UnixNano), v.Counter)
	}
	v.IsCounted = true
}

func (p *parser) closeBar(v *pendingValue) {
	p.countOnce(v)
	v.IsClosed = true
}

// updatePending records a value that a bar shows at some position.
func (p *parser) updatePending(r *report, current position, at time.Time) {
	v := p.findPending(r.metric, r.label)
	switch {
	case v == nil && len(p.Pending) == maxPendingCount:
		return
	case v == nil:
		p.Pending = append(p.Pending, pendingValue{Metric: r.metric, Label: r.label})
		v = &p.Pending[len(p.Pending)-1]
	case v.IsClosed || v.Position.isFollowedByNewBar(current):
		p.countOnce(v)
		v.Previous, v.IsCounted, v.IsClosed = v.Value, false, false
	case v.Value != r.value:
		v.IsCounted = false
	}
	v.Value, v.Line, v.UnixNano, v.Position = r.value, append(v.Line[:0], r.line...), at.UnixNano(), current
	v.Counter = p.counter
}

// observeBar records the position of any bar. A new bar is first drawn without values, and ends the one before it.
func (p *parser) observeBar(current position) {
	for i := range p.Pending {
		v := &p.Pending[i]
		hasRestarted := current.Total == v.Position.Total && current.Done == 0 && v.Position.Done > 0
		if hasRestarted && v.Position.Epoch < 0 && !v.Position.CountsEpochs {
			p.closeBar(v)
		}
	}
}

// startEpoch handles an ordinary line that starts with "Epoch", which ends the finished bars that show no epoch themselves.
func (p *parser) startEpoch() {
	for i := range p.Pending {
		if v := &p.Pending[i]; v.Position.Epoch < 0 && v.Position.isFinished() {
			p.closeBar(v)
		}
	}
}

// countFinishedBars counts the values of the bars that are finished.
func (p *parser) countFinishedBars() {
	for i := range p.Pending {
		v := &p.Pending[i]
		// Until validation has run, a finished bar still shows the result of the epoch before.
		mayBeStale := v.Position.Epoch >= 0 && v.Value == v.Previous
		if v.Position.Kind == redrawStatus {
			p.closeBar(v)
		} else if v.Position.isFinished() && !mayBeStale {
			p.countOnce(v)
		}
	}
}

// flushPending counts what the bars last showed, at the end of the output.
func (p *parser) flushPending() {
	for i := range p.Pending {
		p.countOnce(&p.Pending[i])
	}
	p.Pending = nil
}
