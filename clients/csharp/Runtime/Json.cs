using System;
using System.Collections;
using System.Collections.Generic;
using System.Globalization;
using System.Linq;
using System.Text;

namespace Meshnode
{
    /// <summary>
    /// A JSON value. What is absent reads as zero, false or empty, as an unset control should.
    /// <c>new Json { { "jump", true }, { "aim", Json.Array(0.5, 1) } }</c> makes an object.
    /// </summary>
    public sealed class Json : IEnumerable<Json>
    {
        public static readonly Json Null = new Json(null);

        readonly object value; // null, bool, double, string, List<Json> or Dictionary<string, Json>

        public Json() : this(new Dictionary<string, Json>()) { }

        Json(object value) { this.value = value; }

        public static Json Array(params Json[] items) => new Json(items.ToList());

        public static implicit operator Json(bool value) => new Json(value);
        public static implicit operator Json(double value) => new Json(value);
        public static implicit operator Json(string value) => new Json(value);
        public static implicit operator Json(byte[] value) => new Json(Convert.ToBase64String(value));

        public bool IsNull => value == null;
        public bool Bool => (bool)(value ?? false);
        public double Double => (double)(value ?? 0.0);
        public int Int => checked((int)Double);
        public long Long => checked((long)Double);
        public string String => (string)value ?? "";
        public byte[] Bytes => Convert.FromBase64String(String);
        public int Count => Items.Count;
        public Json this[int index] => IsNull ? Null : Items[index];

        public Json this[string key]
        {
            get
            {
                Json found;
                return !IsNull && Members.TryGetValue(key, out found) ? found : Null;
            }
        }

        List<Json> Items => (List<Json>)value ?? new List<Json>();
        Dictionary<string, Json> Members => (Dictionary<string, Json>)value;

        public void Add(string key, Json member) => Members[key] = member ?? Null;

        /// <summary>The items of an array.</summary>
        public IEnumerator<Json> GetEnumerator() => Items.GetEnumerator();

        IEnumerator IEnumerable.GetEnumerator() => GetEnumerator();

        public override string ToString()
        {
            if (IsNull) return "null";
            if (value is bool) return Bool ? "true" : "false";
            if (value is double) return Double.ToString("G17", CultureInfo.InvariantCulture);
            if (value is string) return Quote(String);
            if (value is List<Json>) return "[" + string.Join(",", Items) + "]";
            var members = Members.Select(member => Quote(member.Key) + ":" + member.Value);
            return "{" + string.Join(",", members) + "}";
        }

        static string Quote(string text)
        {
            var quoted = new StringBuilder("\"", text.Length + 2);
            int start = 0;
            for (int at = 0; at < text.Length; at++)
            {
                char each = text[at];
                if (each >= ' ' && each <= '~' && each != '"' && each != '\\') continue;
                quoted.Append(text, start, at - start).AppendFormat("\\u{0:x4}", (int)each);
                start = at + 1;
            }
            return quoted.Append(text, start, text.Length - start).Append('"').ToString();
        }

        /// <exception cref="FormatException">The text is not JSON.</exception>
        public static Json Parse(string text) => new Parser(text).Whole();

        sealed class Parser
        {
            readonly string text;
            int at;

            public Parser(string text) { this.text = text; }

            public Json Whole()
            {
                var json = Value();
                SkipSpace();
                if (at < text.Length) throw Unexpected();
                return json;
            }

            Json Value()
            {
                if (Skip("\"")) return RestOfString();
                if (Skip("{")) return RestOfObject();
                if (Skip("[")) return RestOfArray();
                if (Skip("true")) return true;
                if (Skip("false")) return false;
                if (Skip("null")) return Null;
                int start = at;
                while (at < text.Length && "+-.0123456789eE".IndexOf(text[at]) >= 0) at++;
                return double.Parse(text.Substring(start, at - start), CultureInfo.InvariantCulture);
            }

            Json RestOfObject()
            {
                var json = new Json();
                if (Skip("}")) return json;
                do
                {
                    Expect("\"");
                    string key = RestOfString();
                    Expect(":");
                    json.Add(key, Value());
                } while (Skip(","));
                Expect("}");
                return json;
            }

            Json RestOfArray()
            {
                var items = new List<Json>();
                if (Skip("]")) return new Json(items);
                do items.Add(Value()); while (Skip(","));
                Expect("]");
                return new Json(items);
            }

            string RestOfString()
            {
                int end = text.IndexOf('"', at);
                if (end >= 0 && text.IndexOf('\\', at, end - at) < 0) // as in all base64, which may be long
                {
                    string plain = text.Substring(at, end - at);
                    at = end + 1;
                    return plain;
                }
                var found = new StringBuilder();
                for (char each = Next(); each != '"'; each = Next())
                    found.Append(each == '\\' ? Escaped(Next()) : each);
                return found.ToString();
            }

            char Escaped(char code)
            {
                if (code == 'u')
                    return (char)Convert.ToInt32(new string(new[] { Next(), Next(), Next(), Next() }), 16);
                int place = "bfnrt".IndexOf(code);
                return place < 0 ? code : "\b\f\n\r\t"[place];
            }

            char Next()
            {
                if (at == text.Length) throw Unexpected();
                return text[at++];
            }

            bool Skip(string token)
            {
                SkipSpace();
                if (at == text.Length || text[at] != token[0]) return false;
                foreach (char each in token) if (Next() != each) throw Unexpected();
                return true;
            }

            void SkipSpace()
            {
                while (at < text.Length && text[at] <= ' ') at++;
            }

            void Expect(string token)
            {
                if (!Skip(token)) throw Unexpected();
            }

            FormatException Unexpected() => new FormatException("not JSON at character " + at);
        }
    }
}
