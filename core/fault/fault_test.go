package fault

import (
	"strings"
	"testing"
)

func TestEveryErrorSaysWhatToDoOnce(t *testing.T) {
	for code := Argument; code <= Transport; code++ {
		text := New(code, "it broke").On(3).At(7).Error()
		if remedy, found := strings.CutPrefix(text, "rank 3: row 7: it broke; "); !found || remedy == "" {
			t.Errorf("code %d gives %q", code, text)
		}
		// Python hands an error's text back when a rank declines.
		if again := New(code, "%s", text).Error(); again != text {
			t.Errorf("%q becomes %q", text, again)
		}
	}
	for _, text := range []string{"x is stale; make a new one", "x must be positive, but is -1"} {
		if got := New(Argument, "%s", text).Error(); got != text {
			t.Errorf("%q becomes %q", text, got)
		}
	}
}
