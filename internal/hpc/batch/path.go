package batch

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Path is that of an output file. It may have Slurm's patterns in it, such as %a for the element.
type Path []piece

// piece is text, or a pattern's letter and the digits that it is padded to.
type piece struct{ text, letter, width string }

// patterns gives the shell's text for each letter, in a pod as under Slurm.
var patterns = map[string]string{
	"A": "${SLURM_ARRAY_JOB_ID-$SLURM_JOB_ID}", "a": "${SLURM_ARRAY_TASK_ID-4294967294}", "j": "${SLURM_JOB_ID}", "J": "${SLURM_JOB_ID}",
	"n": "${SLURM_NODEID}", "N": "${SLURMD_NODENAME}", "t": "${SLURM_PROCID}", "u": "${SLURM_JOB_USER}", "x": "${SLURM_JOB_NAME}",
}

var pathPiece = regexp.MustCompile(`(?s)[^%]+|%(\d{0,2})(.?)`)

func parsePath(text string) (path Path, err error) {
	for _, m := range pathPiece.FindAllStringSubmatch(text, -1) {
		switch {
		case m[0][0] != '%':
			path = path.plus(m[0])
		case m[0] == "%%":
			path = path.plus("%")
		case patterns[m[2]] == "":
			return nil, fmt.Errorf("%q is no pattern; use %%a for the element, %%A, %%j, %%x, %%N, %%n, %%t or %%u, or %%%% for a per cent sign", m[0])
		default:
			path = append(path, piece{letter: m[2], width: m[1]})
		}
	}
	return path, nil
}

func (p Path) plus(text string) Path {
	if n := len(p) - 1; n >= 0 && p[n].letter == "" {
		return append(slices.Clone(p[:n]), piece{text: p[n].text + text})
	}
	return append(slices.Clone(p), piece{text: text})
}

func (p Path) String() string {
	var text strings.Builder
	for _, part := range p {
		if text.WriteString(strings.ReplaceAll(part.text, "%", "%%")); part.letter != "" {
			text.WriteString("%" + part.width + part.letter)
		}
	}
	return text.String()
}

func (p Path) isDirectory() bool { return len(p) > 0 && strings.HasSuffix(p[len(p)-1].text, "/") }

// Word returns the path as a word of a shell, in which literal gives each stretch of text.
func (p Path) Word(literal func(string) string) (word string) {
	for _, part := range p {
		switch {
		case part.letter == "":
			word += literal(part.text)
		case part.width != "" && !strings.ContainsAny(part.letter, "Nux"):
			word += fmt.Sprintf(`"$(printf %%0%sd "%s")"`, part.width, patterns[part.letter])
		default:
			word += `"` + patterns[part.letter] + `"`
		}
	}
	return word
}

// Output returns where a stream of the job goes, given its path and the letter that PBS has for it. A path that ends
// in a slash gets a file's name, and one that the elements of an array would share gets the element at its end.
func (j Job) Output(path Path, letter string) Path {
	if len(path) == 0 || path.String() == "/dev/null" {
		return path
	}
	if path.isDirectory() {
		path = append(slices.Clone(path), piece{letter: "x"}, piece{text: "." + letter}, piece{letter: "A"})
	}
	if len(j.Array) > 1 && !slices.ContainsFunc(path, func(p piece) bool { return strings.ContainsAny(p.letter, "ajJ") }) {
		path = append(path.plus("."), piece{letter: "a"})
	}
	return path
}
