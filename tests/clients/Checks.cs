// Prints what the C# client makes of its input, for test_vectors.py to compare.

using System;
using System.Globalization;
using System.Linq;
using System.Threading;
using Meshnode;

static class Checks
{
    static void Main(string[] args)
    {
        Thread.CurrentThread.CurrentCulture = new CultureInfo("de-DE"); // writes 0.5 as 0,5
        var given = Json.Parse(System.IO.File.ReadAllText(args[0]));
        Console.WriteLine(Json.Array(given["random"].Select(Draw).ToArray()));
        Console.WriteLine(given["json"]);
        using (var echo = Sidecar.Start(args[1], given["arguments"].Select(each => each.String).ToArray()))
        {
            Console.WriteLine(echo.Poll(60000));
            Console.WriteLine(echo.Poll(60000));
        }
    }

    static Json Draw(Json vector)
    {
        var random = new TickRandom(vector["seed"].String);
        var drawn = new Json
        {
            { "seed", vector["seed"] },
            { "bounds", vector["bounds"] },
            { "next_u32", Json.Array(vector["next_u32"].Select(_ => (Json)random.NextU32()).ToArray()) },
            { "below", Json.Array(vector["bounds"].Select(n => (Json)random.Below((uint)n.Long)).ToArray()) },
            { "random", Json.Array(vector["random"].Select(_ => (Json)random.NextDouble()).ToArray()) },
        };
        var items = Enumerable.Range(0, vector["shuffle"].Count).Select(item => (Json)item).ToArray();
        random.Shuffle(items);
        drawn.Add("shuffle", Json.Array(items));
        return drawn;
    }
}
