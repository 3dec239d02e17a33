// Suggests the nearest word of a made-up dictionary for each misspelt one.
namespace Spelling {
    class Lexicon {
        readonly char[][] words;

        public Lexicon(int size) {
            words = new char[size][];
            for (int i = 0; i < size; i++)
                words[i] = MakeWord(i);
        }

        public static char[] MakeWord(long seed) {
            var word = new char[40 + seed % 40];
            for (int i = 0; i < word.Length; i++) {
                seed = (seed * 48271 + 11) % 2147483647;
                word[i] = (char)('a' + seed % 26);
            }
            return word;
        }

        public int Suggest(char[] word) {
            int best = int.MaxValue;
            foreach (var candidate in words) {
                if (SharedLetters(word, candidate) < 100)
                    continue;
                int distance = Distance(word, candidate);
                if (distance < best)
                    best = distance;
            }
            return best;
        }

        static int SharedLetters(char[] a, char[] b) {
            int shared = 0;
            foreach (char x in a)
                foreach (char y in b)
                    shared += x == y ? 1 : 0;
            return shared;
        }

        // Allocates a whole table for each pair, though two rows would do.
        static int Distance(char[] a, char[] b) {
            var cost = new int[a.Length + 1, b.Length + 1];
            for (int i = 0; i <= a.Length; i++)
                for (int j = 0; j <= b.Length; j++) {
                    if (i == 0 || j == 0) {
                        cost[i, j] = i + j;
                        continue;
                    }
                    int swap = cost[i - 1, j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1);
                    int skip = 1 + (cost[i - 1, j] < cost[i, j - 1] ? cost[i - 1, j] : cost[i, j - 1]);
                    cost[i, j] = swap < skip ? swap : skip;
                }
            return cost[a.Length, b.Length];
        }
    }

    static class Program {
        static int Check(Lexicon lexicon, int count) {
            int edits = 0;
            for (int i = 0; i < count; i++)
                edits += lexicon.Suggest(Lexicon.MakeWord(100020 + i));
            return edits;
        }

        static void Main() {
            Check(new Lexicon(2000), 20);
        }
    }
}
