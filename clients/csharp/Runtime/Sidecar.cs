using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.IO;
using System.Linq;
using System.Net;
using System.Net.Sockets;
using System.Text;
using System.Text.RegularExpressions;
using System.Threading;

namespace Meshnode
{
    /// <summary>A game's end of a sidecar. The last event is always "ended", even if it dies.</summary>
    public sealed class Sidecar : IDisposable
    {
        const int MaxUnreadEvents = 4096; // past this the sidecar holds them, on disk
        const int ExitTimeoutMs = 10000;

        // Not a BlockingCollection, which spins before it waits, on a core that the sidecar needs.
        readonly Queue<Json> events = new Queue<Json>();
        readonly Stream input;
        readonly Process process; // null if attached
        volatile bool hasLeft, isDisposed;

        Sidecar(Stream output, Stream input, Process process)
        {
            this.input = input;
            this.process = process;
            new Thread(() => Read(output)) { IsBackground = true, Name = "meshnode" }.Start();
        }

        /// <summary>Run a command such as <c>Start("meshnode", "join", code)</c>.</summary>
        public static Sidecar Start(string command, params string[] arguments)
        {
            string commandLine = string.Join(" ", arguments.Select(Quote));
            var process = Process.Start(new ProcessStartInfo(command, commandLine)
            {
                UseShellExecute = false,
                CreateNoWindow = true,
                RedirectStandardInput = true,
                RedirectStandardOutput = true,
            });
            return new Sidecar(process.StandardOutput.BaseStream, process.StandardInput.BaseStream, process);
        }

        /// <summary>Attach to a sidecar that runs with --listen. The match so far comes first.</summary>
        public static Sidecar Attach(int port, string token, long fromTick = 0)
        {
            var socket = new Socket(AddressFamily.InterNetwork, SocketType.Stream, ProtocolType.Tcp);
            socket.NoDelay = true;
            socket.Connect(IPAddress.Loopback, port);
            var stream = new NetworkStream(socket, true);
            var sidecar = new Sidecar(stream, stream, null);
            sidecar.Send("attach", new Json { { "token", token }, { "from_tick", fromTick } });
            return sidecar;
        }

        /// <summary>The next event, or null if there is none. By default it never waits.</summary>
        public Json Poll(int timeoutMs = 0)
        {
            lock (events)
            {
                if (events.Count == 0 && timeoutMs != 0) Monitor.Wait(events, timeoutMs);
                if (events.Count == 0) return null;
                if (events.Count == MaxUnreadEvents) Monitor.PulseAll(events);
                return events.Dequeue();
            }
        }

        /// <summary>Send any op. Waits only while the match is full of this game's messages.</summary>
        public void Send(string op, Json fields = null)
        {
            if (hasLeft || isDisposed) return;
            hasLeft = op == "leave";
            fields = fields ?? new Json();
            fields.Add("op", op);
            var line = Encoding.UTF8.GetBytes(fields + "\n");
            try
            {
                lock (input)
                {
                    input.Write(line, 0, line.Length);
                    input.Flush();
                }
            }
            catch (IOException) { } // the sidecar has gone, which the "ended" event reports
        }

        /// <summary>The whole state of the controls, and any commands, for the next tick.</summary>
        public void Input(Json controls, params Json[] commands) =>
            Send("input", new Json { { "controls", controls }, { "commands", Json.Array(commands) } });

        /// <summary>An input from the generated Encode, or any bytes if there is no schema.</summary>
        public void InputPayload(byte[] payload) => Send("input", new Json { { "payload", payload } });

        public void SendMessage(byte[] data) => Send("send", new Json { { "data", data } });

        /// <summary>Under rollback, ask for the next "frame" event.</summary>
        public void Advance() => Send("advance");

        /// <summary>Leave the match. Later ops are dropped, and events go on until "ended".</summary>
        public void Leave() => Send("leave");

        /// <summary>Makes a started sidecar leave, and waits for it. An attached one is only detached.</summary>
        public void Dispose()
        {
            if (isDisposed) return;
            isDisposed = true;
            while (Poll() != null) { }
            try { input.Dispose(); }
            catch (IOException) { }
            if (process == null) return;
            process.WaitForExit(ExitTimeoutMs);
            process.Dispose();
        }

        void Read(Stream output)
        {
            Json last = new Json { { "event", "ended" }, { "reason", "the sidecar has gone" } };
            try
            {
                var reader = new StreamReader(output, Encoding.UTF8, false, 1 << 16);
                for (string line; (line = reader.ReadLine()) != null;)
                {
                    var next = Json.Parse(line);
                    if (next["event"].String == "ended")
                    {
                        last = next;
                        break;
                    }
                    if (!isDisposed) Keep(next);
                }
            }
            catch (Exception error)
                when (error is IOException || error is ObjectDisposedException || error is FormatException)
            {
                last.Add("reason", "the sidecar has gone: " + error.Message);
            }
            Keep(last);
        }

        void Keep(Json next)
        {
            lock (events)
            {
                while (events.Count == MaxUnreadEvents) Monitor.Wait(events);
                events.Enqueue(next);
                Monitor.PulseAll(events);
            }
        }

        // .NET Standard 2.0 takes a command line, not a list. Backslashes are special only before a quote.
        static string Quote(string argument)
        {
            string escaped = Regex.Replace(argument, @"(\\*)""", @"$1$1\""");
            return '"' + Regex.Replace(escaped, @"(\\+)\z", "$1$1") + '"';
        }
    }
}
