package codeversion

import (
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	plainImport = regexp.MustCompile(`(?m)(?:^|[;:])[ \t]*import[ \t]+([\w., \t]+)`)
	fromImport  = regexp.MustCompile(`(?m)(?:^|[;:])[ \t]*from[ \t]+(\.*)([\w.]*)[ \t]+import[ \t]*(\([^)]*|(?:\\\r?\n|[^\n])*)`)
	identifier  = regexp.MustCompile(`[\w.]+`)
	dottedName  = regexp.MustCompile(`\b[A-Za-z_]\w*(?:\.\w+)+`)
	fileName    = regexp.MustCompile(`[\w./-]+\.[A-Za-z]{1,7}\b`)
	comment     = regexp.MustCompile(`(?m)(?:^|[ \t])#.*$`)
	hydraPath   = regexp.MustCompile(`config_path\s*=\s*["']([^"']+)["']`)
	hydraName   = regexp.MustCompile(`config_name\s*=\s*["']([^"']+)["']`)
	writeCall   = regexp.MustCompile(`["'][wax][bt+]*["']|(?i)dump|save|write|export|to_(?:json|yaml)`)
	configName  = regexp.MustCompile(`(?i)conf|param|setting|arg|opt`)
	shebang     = regexp.MustCompile(`\A#!.*\b(?:ba|z|da)?sh\b`)
)

func isShellScript(path, text string) bool {
	return hasExtension(path, []string{".sh", ".bash", ".zsh"}) || shebang.MatchString(text)
}

// findReferences returns the paths of the local files that a file imports or names.
func findReferences(directory string, importRoots []string, path, text string) []string {
	fileDirectory, isShell := filepath.Dir(path), isShellScript(path, text)
	text = comment.ReplaceAllString(strings.TrimPrefix(text, "\ufeff"), "")
	if isShell {
		words := commandWord.FindAllString(text, -1)
		return append(findCommandFiles(directory, words), findNamedFiles(text, []string{fileDirectory}, sourceExtensions)...)
	}
	roots := append([]string{fileDirectory}, importRoots...)
	paths := findNamedFiles(text, []string{directory, fileDirectory}, slices.Concat(configExtensions, sourceExtensions))
	if hasExtension(path, configExtensions) { // Hydra's _target_ and Lightning's class_path name modules.
		for _, name := range dottedName.FindAllString(text, -1) {
			paths = append(paths, findModuleFiles(roots, name)...)
		}
		return paths
	}
	paths = append(paths, findImports(roots, fileDirectory, text)...)
	return append(paths, findHydraConfigs(fileDirectory, text)...)
}

// findImports returns the files of the local modules that Python source imports.
func findImports(roots []string, fileDirectory, text string) (paths []string) {
	for _, match := range plainImport.FindAllStringSubmatch(text, -1) {
		for _, module := range identifier.FindAllString(match[1], -1) {
			paths = append(paths, findModuleFiles(roots, module)...)
		}
	}
	for _, match := range fromImport.FindAllStringSubmatch(text, -1) {
		dots, module, names := match[1], match[2], match[3]
		searched := roots
		if dots != "" {
			searched = []string{filepath.Join(fileDirectory, strings.Repeat("../", len(dots)-1))}
		}
		paths = append(paths, findModuleFiles(searched, module)...)
		for _, name := range identifier.FindAllString(names, -1) { // A name may be a submodule.
			paths = append(paths, findModuleFiles(searched, module+"."+name)...)
		}
	}
	return paths
}

// findModuleFiles returns the files that importing a dotted name runs: its own and those of its packages.
func findModuleFiles(roots []string, module string) (paths []string) {
	for _, root := range roots {
		prefix := root
		for part := range strings.FieldsFuncSeq(module, func(r rune) bool { return r == '.' }) {
			prefix = filepath.Join(prefix, part)
			for _, candidate := range []string{prefix + ".py", filepath.Join(prefix, "__init__.py")} {
				if isRegularFile(candidate) {
					paths = append(paths, candidate)
				}
			}
		}
	}
	return paths
}

// findNamedFiles returns the files with one of some extensions whose names stand in a text, unless the text seems to write them.
func findNamedFiles(text string, directories, extensions []string) (paths []string) {
	var names []string
	isWritten := map[string]bool{}
	for line := range strings.Lines(text) {
		for _, name := range fileName.FindAllString(line, -1) {
			if hasExtension(name, extensions) {
				names = append(names, name)
				isWritten[name] = isWritten[name] || writeCall.MatchString(strings.ReplaceAll(line, name, ""))
			}
		}
	}
	for _, name := range names {
		base := filepath.Base(name)
		isData := hasExtension(name, []string{".json"}) && !configName.MatchString(name)
		if isWritten[name] || hasExtension(name, configExtensions) && (isData || outputName.MatchString(base)) {
			continue
		}
		for _, directory := range directories {
			if path := filepath.Join(directory, name); isRegularFile(path) { // Join also resolves "$(dirname $0)/lib.sh".
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// findHydraConfigs returns the YAML files of the configuration directory that a script gives to Hydra.
func findHydraConfigs(fileDirectory, text string) (paths []string) {
	match := hydraPath.FindStringSubmatch(text)
	if match == nil {
		return nil
	}
	root := resolvePath(fileDirectory, match[1])
	if !filepath.IsAbs(getRelativePath(root, fileDirectory)) { // It holds the script, and so also the trials' outputs.
		if name := hydraName.FindStringSubmatch(text); name != nil && isRegularFile(filepath.Join(root, name[1]+".yaml")) {
			return []string{filepath.Join(root, name[1]+".yaml")}
		}
		return nil
	}
	_ = filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error { // What cannot be listed is left out.
		if hasExtension(path, []string{".yaml", ".yml"}) && isRegularFile(path) {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}
