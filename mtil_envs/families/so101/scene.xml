<!-- The arm stands at the origin and faces +x, with +y on its left. Geoms of the class "looks" only show.
     The joints' places and ranges, the masses and the servos' gains are those of TheRobotStudio/SO-ARM100. -->
<mujoco model="so101">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast" cone="elliptic" impratio="3"/>
  <statistic extent="0.8" center="0.2 0 0"/>
  <visual>
    <headlight ambient="0.42 0.42 0.42" diffuse="0.25 0.25 0.25" specular="0 0 0"/>
    <quality shadowsize="2048"/>
    <map shadowclip="0.8"/>
  </visual>

  <!-- Things touch everything but the links. The hand also touches the table and the fixtures, and a link the table. -->
  <default>
    <geom type="box" solref="0.01 1" friction="0.5"/>
    <default class="looks"><geom contype="0" conaffinity="0" mass="0"/></default>
    <default class="thing"><geom mass="0.04" contype="3" conaffinity="1" solimp="0.98 0.99 0.001"/></default>
    <default class="fixture"><geom contype="0" conaffinity="5" mass="0.05" rgba="0.3 0.33 0.4 1"/></default>
    <default class="arm">
      <joint damping="0.6" frictionloss="0.052" armature="0.028"/>
      <position kp="17.8" forcerange="-3.35 3.35"/>
      <geom contype="8" conaffinity="0" rgba="0.95 0.95 0.93 1"/>
      <default class="servo"><geom contype="0" mass="0" rgba="0.14 0.14 0.16 1"/></default>
      <default class="hand">
        <geom contype="12" conaffinity="2" priority="1" solimp="0.98 0.99 0.001"/>
        <default class="pad"><geom friction="1.2" rgba="0.14 0.14 0.16 1"/></default>
      </default>
    </default>
  </default>

  <worldbody>
    <camera name="side" pos="0.66 -0.42 0.42" xyaxes="0.67 0.742 0 -0.39 0.352 0.851" fovy="38"/>
    <camera name="front" pos="0.66 0 0.62" xyaxes="0 1 0 -0.829 0 0.559" fovy="36"/>
    <light pos="0.8 -0.5 2" dir="-0.3 0.25 -1" directional="true" diffuse="0.45 0.45 0.43" specular="0.1 0.1 0.1"/>
    <geom name="table" type="plane" size="2 2 1" contype="0" conaffinity="9"/>
    <geom class="looks" pos="0.02 0 0.006" size="0.044 0.055 0.006" rgba="0.95 0.95 0.93 1"/>
    <geom class="looks" pos="0.012 0 0.036" size="0.04 0.025 0.03" rgba="0.95 0.95 0.93 1"/>

    <body name="shoulder" pos="0.0388353 0 0.0624" childclass="arm">
      <joint name="shoulder_pan" axis="0 0 -1" range="-1.91986 1.91986"/>
      <geom pos="0.0308 0 0.012" size="0.018 0.024 0.03" mass="0.1" contype="0"/>
      <geom class="servo" pos="0.0304 0 0.044" size="0.0124 0.02 0.022"/>
      <body name="upper arm" pos="0.0303992 0 0.0542">
        <joint name="shoulder_lift" axis="0 1 0" range="-1.74533 1.74533"/>
        <inertial pos="0.0084 0 0.0898" mass="0.103" diaginertia="0.000145 0.000145 0.000041"/>
        <geom pos="0 0 0.058" size="0.012 0.03 0.068"/>
        <geom class="servo" pos="0.0155 0 0.1126" size="0.0227 0.02 0.0124"/>
        <body name="forearm" pos="0.028 0 0.11257">
          <joint name="elbow_flex" axis="0 1 0" range="-1.69 1.69"/>
          <inertial pos="0.0981 0 0.0032" mass="0.104" diaginertia="0.000029 0.000152 0.000152"/>
          <geom pos="0.053 0 0" size="0.064 0.028 0.0115"/>
          <geom class="servo" pos="0.1224 0 0.0052" size="0.0227 0.02 0.0124"/>
          <body name="wrist" pos="0.1349 0 0.0052">
            <joint name="wrist_flex" axis="0 1 0" range="-1.65806 1.65806"/>
            <geom pos="0.035 0 0" size="0.026 0.026 0.015" mass="0.079"/>
            <!-- Here x points at the fingertips, and z from the fixed jaw to the moving one. -->
            <body name="hand" pos="0.0611 -0.00018 0" euler="0.0487 0 0" childclass="hand">
              <joint name="wrist_roll" axis="-1 0 0" range="-2.74385 2.84121"/>
              <inertial pos="0.0252 0 0" mass="0.087" diaginertia="0.000035 0.000043 0.000028"/>
              <camera name="wrist" pos="0.035 -0.052 0.016" xyaxes="0 0 -1 0.42 -0.9075 0" fovy="85"/>
              <geom pos="0.02 0 0" size="0.018 0.02 0.028"/>
              <geom fromto="0.035 0 -0.02 0.091 0 -0.0085" size="0.005 0.01"/>
              <geom name="fixed fingertip" class="pad" pos="0.0972 0 -0.00675" size="0.0072 0.011 0.00525"/>
              <body name="jaw" pos="0.0234 0 0.0202">
                <joint name="gripper" axis="0 -1 0" range="-0.17453 1.74533"/>
                <inertial pos="0.03 0 0" mass="0.012" diaginertia="0.000002 0.000006 0.000006"/>
                <geom fromto="0 0 0.002 0.071 0 -0.008" size="0.0045 0.01"/>
                <geom name="moving fingertip" class="pad" pos="0.07625 0 -0.01233" euler="0 0.46 0" size="0.0072 0.011 0.0045"/>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>

    <!-- Each fixture stands on a mocap body, which an episode moves. scene.py adds the bowl's wall and the things. -->
    <body name="bowl" mocap="true" childclass="fixture">
      <geom type="cylinder" pos="0 0 0.001" size="0.052 0.001" rgba="0.8 0.42 0.1 1" contype="0" conaffinity="0"/>
    </body>
    <body name="plate" mocap="true" childclass="fixture">
      <geom type="cylinder" pos="0 0 0.003" size="0.05 0.003" rgba="0.55 0.35 0.7 1"/>
      <geom class="looks" type="cylinder" pos="0 0 0.0032" size="0.036 0.003" rgba="0.92 0.88 0.96 1"/>
    </body>
    <body name="button" mocap="true" childclass="fixture">
      <geom pos="0 0 0.006" size="0.028 0.028 0.006"/>
      <body gravcomp="1">
        <joint name="button" type="slide" axis="0 0 -1" range="0 0.01" damping="10"/>
        <geom type="cylinder" pos="0 0 0.019" size="0.022 0.006" rgba="0.98 0.78 0.1 1"/>
      </body>
    </body>
    <body name="drawer" mocap="true" childclass="fixture">
      <geom pos="0.08 0 0.02" size="0.035 0.04 0.02"/>
      <body>
        <joint name="drawer" type="slide" axis="-1 0 0" range="0 0.05" damping="10"/>
        <geom class="looks" pos="0.072 0 0.016" size="0.03 0.034 0.012" rgba="0.95 0.93 0.88 1"/>
        <geom type="capsule" fromto="0 -0.026 0.022 0 0.026 0.022" size="0.006" rgba="0.1 0.65 0.68 1"/>
        <geom class="looks" type="capsule" fromto="0 -0.026 0.022 0.045 -0.026 0.022" size="0.003" rgba="0.1 0.65 0.68 1"/>
        <geom class="looks" type="capsule" fromto="0 0.026 0.022 0.045 0.026 0.022" size="0.003" rgba="0.1 0.65 0.68 1"/>
      </body>
    </body>
  </worldbody>

  <!-- LeRobot halves the gripper's torque. -->
  <actuator>
    <position class="arm" joint="shoulder_pan"/>
    <position class="arm" joint="shoulder_lift"/>
    <position class="arm" joint="elbow_flex"/>
    <position class="arm" joint="wrist_flex"/>
    <position class="arm" joint="wrist_roll"/>
    <position class="arm" joint="gripper" forcerange="-1.675 1.675"/>
  </actuator>
</mujoco>
