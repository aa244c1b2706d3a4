package parse

import (
	"bytes"
	"time"
)

// timestampParser parses the timestamps of a log. Lines of the same second differ only in the fraction,
// so it parses the date and the time of day once a second.
type timestampParser struct {
	prefix []byte // of the last timestamp in UTC, up to its decimal point
	second time.Time
}

func (p *timestampParser) parse(text []byte) (time.Time, error) {
	const prefixLength, maxFractionLength = len("2006-01-02T15:04:05."), 9
	fractionLength := len(text) - prefixLength - len("Z")
	isUTC := fractionLength >= 1 && fractionLength <= maxFractionLength && text[len(text)-1] == 'Z'
	if isUTC && bytes.Equal(text[:prefixLength], p.prefix) {
		nanos, end := parseCount(text, prefixLength)
		for range maxFractionLength - fractionLength {
			nanos *= 10
		}
		if end == len(text)-1 {
			return p.second.Add(time.Duration(nanos)), nil
		}
	}
	var parsed time.Time
	err := parsed.UnmarshalText(text)
	if err == nil && isUTC {
		p.prefix, p.second = append(p.prefix[:0], text[:prefixLength]...), parsed.Truncate(time.Second)
	}
	return parsed, err
}
