package parse

import (
	"slices"
	"strings"
)

const (
	maxSectionDepth = 8
	// maxSourceLineCount bounds the lines that are skipped after the last line that was clearly part of a traceback,
	// in case the message that ends it was lost.
	maxSourceLineCount = 40
	warningIndent      = 2 // of the source line that Python prints after a warning
)

// lineContext is the state that earlier lines set for the next one. Its exported fields are stored in checkpoints.
type lineContext struct {
	// SourceLineCount is the number of lines that can still be source code of a traceback, if indented more than SourceIndent.
	SourceLineCount int  `json:",omitempty"`
	SourceIndent    int  `json:",omitempty"`
	AfterWarning    bool `json:",omitempty"`

	// HasTrained is set from the first line that shows the progress of training.
	HasTrained bool `json:",omitempty"`

	Sections []section `json:",omitempty"` // the outermost first

	// A run is a sequence of lines that are each one key and its value, as in YAML.
	RunHasSettingKey bool      `json:",omitempty"`
	RunReports       []runItem `json:",omitempty"`
}

// section is the scope of a heading: the lines that are indented under it or, failing that, the run that follows it.
type section struct {
	Indent          int
	Qualifiers      string
	IsConfiguration bool
	AllowsFlatBody  bool
	HasBody         bool
	HasFlatBody     bool
}

// runItem identifies a series that the current run has reported.
type runItem struct {
	Metric int
	Label  label
}

// consumeSource takes the next line, and reports whether it is source code that a traceback or a warning quotes.
func (c *lineContext) consumeSource(t *lineTraits) bool {
	isSource := c.AfterWarning && t.indent == warningIndent
	c.AfterWarning = t.isWarning
	switch {
	case t.startsTraceback:
		c.SourceLineCount, c.SourceIndent = maxSourceLineCount, 0
	case t.isStackFrame:
		c.SourceLineCount, c.SourceIndent = maxSourceLineCount, t.indent
	case c.SourceLineCount == 0:
	case t.isBoxed && !t.isDiagnostic:
		c.SourceLineCount, isSource = maxSourceLineCount, true
	case t.isEmpty || t.indent > c.SourceIndent:
		c.SourceLineCount, isSource = c.SourceLineCount-1, true
	default:
		c.SourceLineCount = 0
	}
	return isSource
}

// enterLine closes the sections and the run that a line is not part of.
func (c *lineContext) enterLine(t *lineTraits) {
	if !t.isPair && t.heading == nil {
		c.RunHasSettingKey, c.RunReports = false, c.RunReports[:0]
	}
	for len(c.Sections) > 0 {
		innermost := &c.Sections[len(c.Sections)-1]
		if innermost.admit(t) {
			return
		}
		c.Sections = c.Sections[:len(c.Sections)-1]
	}
}

// admit adds a line to the section, and returns false if the section has ended instead.
func (s *section) admit(t *lineTraits) bool {
	switch {
	case t.isEmpty:
		return !s.HasFlatBody
	case t.indent > s.Indent:
		s.HasBody = true
		return true
	case t.indent < s.Indent, !s.AllowsFlatBody, s.HasBody && !s.HasFlatBody:
		return false
	case t.isPair, s.IsConfiguration && t.heading != nil && t.heading.isKey:
		s.HasBody, s.HasFlatBody = true, true
		return true
	default:
		return false
	}
}

func (c *lineContext) openSection(t *lineTraits) {
	if len(c.Sections) < maxSectionDepth {
		h := t.heading
		c.Sections = append(c.Sections, section{
			Indent: t.indent, Qualifiers: h.qualifiers, IsConfiguration: h.isConfiguration, AllowsFlatBody: !h.isKey,
		})
	}
}

// getQualifiers returns the qualifiers of the open sections, separated by spaces.
func (c *lineContext) getQualifiers() string {
	qualifiers := ""
	for _, s := range c.Sections {
		qualifiers = strings.TrimSpace(qualifiers + " " + s.Qualifiers)
	}
	return qualifiers
}

// recordPair notes that a line of the run reports item. It returns false if an earlier line did too,
// which shows that the run is no configuration.
func (c *lineContext) recordPair(item runItem) bool {
	isRepeated := slices.ContainsFunc(c.RunReports, func(other runItem) bool {
		return other.Metric == item.Metric && other.Label.Key == item.Label.Key
	})
	if !isRepeated && len(c.RunReports) < maxSeriesCount {
		c.RunReports = append(c.RunReports, item)
	}
	return !isRepeated
}

// getSetting returns the evidence that the current line is a setting. isRepeated means that its key was in the run before.
func (c *lineContext) getSetting(isRepeated bool) settingEvidence {
	evidence := settingNone
	if c.RunHasSettingKey && !isRepeated {
		evidence = settingNearby
	}
	for i, s := range c.Sections {
		isIndented := !s.HasFlatBody || i < len(c.Sections)-1
		if s.IsConfiguration && isIndented && !isRepeated {
			return settingStrong
		}
		if s.IsConfiguration && !isRepeated {
			evidence = settingLikely
		}
	}
	return evidence
}
