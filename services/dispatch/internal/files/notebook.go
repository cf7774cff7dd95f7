package files

import (
	"fmt"
	"regexp"
	"strings"
)

// leftOut ends what read_file shows in place of an image in a notebook.
const leftOut = " of base64 left out by read_file]"

// embedded is the start of the line in which a notebook has an image or a PDF.
var embedded = regexp.MustCompile(`^\s*"(image/\w+|application/pdf)": ?\[? ?"([A-Za-z0-9+/]{200})`)

// withoutImage shortens such a line, which would fill a page and tell the model nothing. The line may have been cut, from its length in bytes.
func withoutImage(path, line string, length int) (short string, ok bool) {
	if !strings.EqualFold(path[max(0, len(path)-len(".ipynb")):], ".ipynb") {
		return "", false
	}
	at := embedded.FindStringSubmatchIndex(line)
	if at == nil {
		return "", false
	}
	return fmt.Sprintf("%s[%s%s", line[:at[4]], count(length-at[4], "byte"), leftOut), true
}
