package bundle

import "fmt"

// Decoding makes a hundred bytes or more of two, so the size of a file does not
// bound its cost. These are far above what engines write.
const (
	maxDepth  = 32
	maxGroups = 1 << 17 // objects and arrays
	maxValues = 1 << 20 // more than the arguments and variables that a program can take
)

// checkShape refuses JSON that is too costly to decode. It leaves syntax to the decoder.
func checkShape(text []byte) error {
	var depth, groups, values int
	inString := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case inString && c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == '{' || c == '[':
			if depth, groups = depth+1, groups+1; depth > maxDepth {
				return fmt.Errorf("line %d: it nests deeper than %d levels", lineOf(text, i), maxDepth)
			} else if groups > maxGroups {
				return fmt.Errorf("line %d: it has more than %d objects and arrays", lineOf(text, i), maxGroups)
			}
		case c == '}' || c == ']':
			depth--
		case c == ',':
			if values++; values >= maxValues {
				return fmt.Errorf("line %d: it has more than %d values", lineOf(text, i), maxValues)
			}
		}
	}
	return nil
}
