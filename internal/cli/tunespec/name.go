package tunespec

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

const maxStemLength = 30

var (
	// generatedNamePattern matches a result of generateName. The first release wrote four digits of the digest.
	generatedNamePattern   = regexp.MustCompile(`^(.+)-(?:[0-9a-f]{4}|[0-9a-f]{8})$`)
	nonAlphanumericPattern = regexp.MustCompile(`[^a-z0-9]+`)
)

func generateName(stem string, identity []byte) string {
	return fmt.Sprintf("%s-%.4x", stem, sha256.Sum256(identity))
}

// getCommandStem returns a DNS label for what a command runs: its first script or module, or else its program.
func getCommandStem(command []string) string {
	words := slices.DeleteFunc(strings.Fields(strings.Join(command, " ")), assignmentPattern.MatchString)
	var stem string
	for i, word := range slices.Backward(words) {
		extension, isFallback := path.Ext(word), i == 0 && stem == ""
		if i > 0 && words[i-1] == "-m" {
			stem = word[strings.LastIndexByte(word, '.')+1:]
		} else if isFallback || slices.Contains([]string{".py", ".sh", ".R", ".jl"}, extension) {
			stem = strings.TrimSuffix(path.Base(word), extension)
		}
	}
	stem = strings.TrimLeft(nonAlphanumericPattern.ReplaceAllString(strings.ToLower(stem), "-"), "-0123456789")
	return cmp.Or(strings.TrimRight(stem[:min(len(stem), maxStemLength)], "-"), "tune")
}

func getNameStem(name string) string {
	if match := generatedNamePattern.FindStringSubmatch(name); match != nil {
		return match[1]
	}
	return ""
}

// HaveSameStem reports whether two names could both have been generated for one script.
func HaveSameStem(a, b string) bool { return getNameStem(a) != "" && getNameStem(a) == getNameStem(b) }

// GetNextName returns the name to try if a generated one belongs to another search.
func GetNextName(name string) string { return generateName(getNameStem(name), []byte(name)) }
