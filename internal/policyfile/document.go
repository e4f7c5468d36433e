package policyfile

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	kubeyaml "sigs.k8s.io/yaml"
)

var newline = []byte("\n")

// file splits a file as kubectl does: into JSON values if it is all JSON, and at --- otherwise.
func (r *reader) file(file File) {
	line := 0
	for text := range bytes.Lines(file.Text) {
		line++
		if !utf8.Valid(text) {
			r.faults = append(r.faults, Fault{File: file.Name, Line: line, Message: "this is not UTF-8 text: save the file as UTF-8"})
			return
		}
	}
	if !r.jsonStream(file) {
		r.yamlStream(file)
	}
}

func (r *reader) jsonStream(file File) (isJSON bool) {
	var values []json.RawMessage
	var ends []int
	decoder := json.NewDecoder(bytes.NewReader(file.Text))
	for {
		var value json.RawMessage
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return false
		}
		values, ends = append(values, value), append(ends, int(decoder.InputOffset()))
	}
	at, counted := place{file: file.Name}, 0
	for i, value := range values {
		start := ends[i] - len(value)
		at.linesBefore += bytes.Count(file.Text[counted:start], newline)
		counted = start
		// The tree only gives lines. YAML has no surrogate pairs, so they are blanked out of it.
		at.node, _ = parseTree(surrogate.ReplaceAll(value, []byte("_")))
		r.document(value, at)
	}
	return true
}

var surrogate = regexp.MustCompile(`(?i)\\ud[89a-f]`)

func (r *reader) yamlStream(file File) {
	documents := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(file.Text)))
	at, room := place{file: file.Name}, maxExpandedBytes
	for {
		text, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			r.faults = append(r.faults, Fault{File: file.Name, Line: crowdedSeparator(file.Text),
				Message: "--- starts a new object, and stands alone on its line: move what follows it to the next line"})
			return
		}
		var value []byte
		at.node, value, err = parseYAML(text, &room)
		switch {
		case errors.Is(err, errAliases):
			r.unparsed(at, 1, err)
			return
		case err != nil:
			r.badSyntax(at, text, err)
		default:
			r.document(value, at)
		}
		at.linesBefore += bytes.Count(text, newline) + 1
	}
}

var separatorWithText = regexp.MustCompile(`(?m)^---[^\S\n]*[^\s#]`)

func crowdedSeparator(text []byte) (line int) {
	if match := separatorWithText.FindIndex(text); match != nil {
		line = bytes.Count(text[:match[0]], newline)
	}
	return line + 1
}

// maxExpandedBytes bounds a file with its aliases written out.
const maxExpandedBytes = 2 * maxFileBytes

var errAliases = errors.New("its aliases expand to too much text: write it with fewer, and none inside itself")

// parseYAML takes lines from one library, and values from kubectl's, in whose YAML 1.1 `no` is false.
func parseYAML(text []byte, room *int) (tree *yaml.Node, value []byte, err error) {
	if tree, err = parseTree(text); err != nil {
		return nil, nil, err
	}
	if !fits(tree, room, 0) {
		return nil, nil, errAliases
	}
	value, err = kubeyaml.YAMLToJSON(text)
	return tree, value, err
}

func parseTree(text []byte) (*yaml.Node, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil || len(document.Content) == 0 {
		return nil, err
	}
	return document.Content[0], nil
}

// fits takes the node's size, with its aliases expanded, out of room. The YAML library bounds
// only the number of aliases, which lets a few of one long string fill the memory.
func fits(node *yaml.Node, room *int, depth int) bool {
	const maxDepth = 1000
	if node == nil {
		return true
	}
	*room -= len(node.Value) + 1
	if *room < 0 || depth > maxDepth || !fits(node.Alias, room, depth+1) {
		return false
	}
	for _, child := range node.Content {
		if !fits(child, room, depth+1) {
			return false
		}
	}
	return true
}

func (r *reader) document(text []byte, at place) {
	var value any
	if err := utiljson.Unmarshal(text, &value); err != nil {
		r.unparsed(at, 1, err)
	} else if value != nil {
		r.object(value, at)
	}
}
