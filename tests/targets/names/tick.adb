--  Waits in an operator of a nested package.
with Ada.Text_IO;

procedure Tick is
   package Clock is
      type Time is null record;
      function "+" (Now : Time; Step : Duration) return Time;
      procedure Advance (Now : in out Time);
   end Clock;

   package body Clock is
      function "+" (Now : Time; Step : Duration) return Time is
      begin
         Ada.Text_IO.Put_Line ("ready");
         delay Step;
         return Now;
      end "+";

      procedure Advance (Now : in out Time) is
      begin
         Now := Now + 60.0;
      end Advance;
   end Clock;

   Now : Clock.Time;
begin
   Clock.Advance (Now);
   Ada.Text_IO.Put_Line ("done");
end Tick;
