package parse

import (
	"bytes"
	"slices"

	"github.com/tidwall/gjson"
)

// loggedMarker precedes the JSON object that a trial of a W&B sweep prints for each call of wandb.log.
const loggedMarker = "wandb.log {"

// parseLogged records the values of a segment that ends in loggedMarker's object, and returns whether the objective is among them.
// The marker can follow other text, since a progress bar does not end its line.
func (p *parser) parseLogged(s segment) (hasObjective bool) {
	if !bytes.HasSuffix(s.text, []byte("}")) {
		return false
	}
	start := bytes.Index(s.text, []byte(loggedMarker))
	if start < 0 {
		return false
	}
	objectStart := start + len(loggedMarker) - 1
	own := p.Counter.update(findCounterLayout(s.text[objectStart:], digitRuns{0}).read(s.text[objectStart:], digitRuns{0}))
	for key, value := range gjson.ParseBytes(s.text[objectStart:]).ForEach {
		index := slices.IndexFunc(p.metrics, func(m metricState) bool { return m.spec.Name == key.Str })
		text := value.Raw
		if slices.Contains([]string{"nan", "inf", "-inf"}, value.Str) {
			text = value.Str
		} else if _, isNumber := parseFinite(text); !isNumber {
			continue
		}
		if index >= 0 {
			line := getExcerpt(s.text[start:], objectStart-start+value.Index)
			p.metrics[index].add(p.metrics[index].unqualified, originLogged, text, line, s.time, own)
			hasObjective = hasObjective || index == 0
		}
	}
	return hasObjective
}

func (s *series) isLogged() bool { return s.origin == originLogged }
